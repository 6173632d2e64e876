# A small SSTNet for your own rooms, from scratch in minutes on a laptop, with or without colours.
dataset:
  name: ScanFolder
  dataset_path:

model:
  name: SSTNet
  voxel_size: 0.07
  widths: [32, 32, 64, 96, 96]
  blocks: 1
  positions: local
  balance_classes: 0.3
  split_widths: [128, 128]
  clique_widths: [64, 64]
  min_proposal_points: 15
  min_instance_points: 30
  split_from: 0.5
  score_from: 0.8
  superpoints:
    min_size: 8
  prepare:
    frame: room
    voxel_size: 0.05
    max_edge: 0.08
  augment:
    tilt: 0.015
    flip: true
    stretch: 0.12
    shift: 0.03
    color_shift: 0.12
    color_noise: 0.02
    max_vertices: 15000

pipeline:
  name: InstanceSegmentation
  max_epoch: 60
  batch_size: 4
  optimizer: muon
  learning_rate: 0.006
  weight_decay: 0.05
  schedule: linear
  warmup: 0.03
  clip_norm: 2
  settle_norms: true
  num_workers: 1
  val_every: 10
  main_log_dir: ./logs/quick
