# A small PicassoNet for your own rooms, from scratch in minutes on a laptop, with or without colours.
dataset:
  name: ScanFolder
  dataset_path:

model:
  name: PicassoNet
  depth: 1
  widths: [32, 64, 128, 192, 256]
  strides: [4, 4, 4, 3]
  radii: [0.18, 0.36, 0.75, 1.5]
  decoder_widths: [32, 96, 128, 192]
  stem_width: 24
  max_neighbours: 32
  point_bins: [6, 3, 2]
  vertex_features: []
  facet_features: [normal, bend, height, color]
  balance_classes: 0.3
  label_smoothing: 0.05
  iou_weight: 1
  prepare:
    voxel_size: 0.045
    max_edge: 0.08
  augment:
    tilt: 0.02
    flip: true
    stretch: 0.15
    distort: 0.03
    shift: 0.04
    ripple: 0.006
    color_shift: 0.12
    color_noise: 0.02
    max_vertices: 15000

pipeline:
  name: MeshSegmentation
  max_epoch: 64
  batch_size: 4
  optimizer: muon
  learning_rate: 0.006
  weight_decay: 0.1
  schedule: linear
  warmup: 0.03
  clip_norm: 2
  settle_norms: true
  num_workers: 1
  val_every: 10
  main_log_dir: ./logs/quick
