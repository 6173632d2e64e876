# The starter weights for PicassoNet: generated rooms, from geometry alone.
dataset:
  name: GeneratedRooms
  train_rooms: 500
  val_rooms: 8
  test_rooms: 40
  clouds: 0.35

model:
  name: PicassoNet
  depth: 1
  widths: [32, 64, 128, 192, 192]
  strides: [4, 4, 4, 3]
  radii: [0.2, 0.4, 0.8, 1.5]
  decoder_widths: [32, 64, 128, 160]
  stem_width: 16
  max_neighbours: 32
  vertex_features: []
  facet_features: [normal, bend, height]
  balance_classes: 0.3
  label_smoothing: 0.02
  prepare:
    voxel_size: 0.05
    max_edge: 0.08
  augment:
    tilt: 0.01
    flip: true
    stretch: 0.12
    shift: 0.05
    max_vertices: 20000

pipeline:
  name: MeshSegmentation
  max_epoch: 18
  batch_size: 3
  learning_rate: 0.006
  weight_decay: 0.05
  settle_norms: true
  val_every: 6
  main_log_dir: ./logs/starter
