# The starter weights for PicassoNet: generated rooms, from geometry alone.
# The furniture is Debian's: sudo apt-get install sweethome3d-furniture
dataset:
  name: GeneratedRooms
  furniture: /usr/share/sweethome3d/furniture
  train_rooms: 640
  val_rooms: 6
  test_rooms: 20
  resolution: 0.03
  clouds: 0.15
  takes: 7
  scanners: [headset, camera, camera, headset, camera, phone, camera,
             headset, camera, camera, headset, laser, camera, phone]

model:
  name: PicassoNet
  depth: 1
  widths: [32, 64, 128, 192, 256]
  strides: [4, 4, 4, 3]
  radii: [0.2, 0.4, 0.8, 1.5]
  decoder_widths: [32, 96, 128, 192]
  stem_width: 16
  max_neighbours: 32
  point_bins: [6, 3, 2]
  vertex_features: []
  facet_features: [normal, bend, height]
  balance_classes: 0.3
  label_smoothing: 0.02
  iou_weight: 1
  smoothing: 0.12
  prepare:
    voxel_size: 0.05
    max_edge: 0.08
    upright: true
  augment:
    tilt: 0.015
    flip: true
    stretch: 0.12
    shift: 0.03
    jitter: 0.001
    ripple: 0.016
    max_vertices: 15000

pipeline:
  name: MeshSegmentation
  max_epoch: 9
  batch_size: 4
  optimizer: muon
  learning_rate: 0.006
  weight_decay: 0.05
  schedule: linear
  warmup: 0.03
  clip_norm: 2
  settle_norms: true
  val_every: 3
  main_log_dir: ./logs/starter
