# A small PicassoNet, which `o3d-picasso demo` trains on coarse generated rooms in about a minute.
dataset:
  name: GeneratedRooms
  train_rooms: 96
  test_rooms: 12
  resolution: 0.05

model:
  name: PicassoNet
  depth: 1
  widths: [32, 64, 64, 128]
  strides: [4, 4, 4]
  radii: [0.3, 0.6, 1.2]
  decoder_widths: [32, 64, 64]
  stem_width: 16
  max_neighbours: 32
  vertex_features: []
  facet_features: [normal, bend, height]
  balance_classes: 0.3
  prepare:
    frame: room
    voxel_size: 0.07
  augment:
    flip: true
    stretch: 0.1
    max_vertices: 7000

pipeline:
  name: MeshSegmentation
  max_epoch: 10
  batch_size: 2
  learning_rate: 0.008
  num_workers: 1
  settle_norms: true
  main_log_dir: ./logs/demo
