# The starter weights for SSTNet: generated rooms, from geometry alone.
dataset:
  name: GeneratedRooms
  train_rooms: 500
  val_rooms: 8
  test_rooms: 40
  clouds: 0.35

model:
  name: SSTNet
  voxel_size: 0.07
  widths: [32, 32, 64, 96, 96]
  blocks: 1
  color: false
  positions: local
  balance_classes: 0.3
  split_widths: [128, 128]
  clique_widths: [64, 64]
  min_proposal_points: 15
  min_instance_points: 30
  split_from: 0.15
  score_from: 0.75
  superpoints:
    source: computed
    k: 0.01
    min_size: 8
  prepare:
    frame: room
    voxel_size: 0.05
    max_edge: 0.08
  augment:
    tilt: 0.01
    flip: true
    stretch: 0.12
    shift: 0.05
    max_vertices: 20000

pipeline:
  name: InstanceSegmentation
  max_epoch: 18
  batch_size: 2
  learning_rate: 0.004
  weight_decay: 0.05
  settle_norms: true
  val_every: 6
  main_log_dir: ./logs/starter
