# A small SSTNet, which `o3d-picasso demo` trains on coarse generated rooms in about two minutes.
dataset:
  name: GeneratedRooms
  train_rooms: 96
  test_rooms: 12
  resolution: 0.05

model:
  name: SSTNet
  voxel_size: 0.1
  widths: [32, 32, 32, 64]
  blocks: 1
  color: false
  positions: local
  balance_classes: 0.3
  split_widths: [64, 64]
  clique_widths: [32, 32]
  min_proposal_points: 10
  min_instance_points: 20
  score_from: 0.8
  superpoints:
    min_size: 6
  prepare:
    frame: room
    voxel_size: 0.07
  augment:
    flip: true
    stretch: 0.1
    max_vertices: 7000

pipeline:
  name: InstanceSegmentation
  max_epoch: 11
  batch_size: 2
  learning_rate: 0.006
  num_workers: 1
  settle_norms: true
  main_log_dir: ./logs/demo
