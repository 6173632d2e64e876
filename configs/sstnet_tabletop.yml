# Objects on a table, scanned by a depth camera: metres, z up, vertices about 5 mm apart.
dataset:
  name: ScanFolder
  dataset_path:

model:
  name: SSTNet
  voxel_size: 0.04
  widths: [32, 64, 96, 128]
  blocks: 1
  split_widths: [128, 128]
  split_from: 0.15
  score_from: 0.6
  prepare:
    frame: room
    scale: 4  # objects become as large as the furniture that the losses are balanced for
  augment:
    rotate: none  # the camera always looks along y; with scans from any side, use vertical
    flip: true
    stretch: 0.2
    distort: 0.05
    shift: 0.1
    color_shift: 0.1
    paste: 8
    max_vertices: 9000

pipeline:
  name: InstanceSegmentation
  max_epoch: 120
  batch_size: 2
  optimizer: muon
  learning_rate: 0.006
  weight_decay: 0.05
  schedule: linear
  warmup: 0.03
  clip_norm: 2
  settle_norms: true
  num_workers: 1
  main_log_dir: ./logs/tabletop
