# Part segmentation of whole shapes, in any units, position and orientation.
# Lengths are for a shape of unit area, so another set of parts needs only another path.
dataset:
  name: ScanFolder
  dataset_path:

model:
  name: PicassoNet
  depth: 1
  widths: [32, 64, 96, 128, 128]
  strides: [3, 3, 3, 2]
  radii: [0.12, 0.2, 0.35, 0.7]
  decoder_widths: [48, 64, 96, 96]
  decoder_depth: 2
  stem_width: 32
  vertex_features: [heat]
  facet_features: [shape, bend]
  components: 1  # with this, and with radial bins alone, the filters ignore rotation
  point_kernel: hard
  point_bins: [1, 1, 5]
  pooling: mean
  activation: relu
  label_smoothing: 0.1
  prepare:
    frame: shape
  augment:
    rotate: any
    flip: true
    stretch: 0.1
    warp: 0.02
    inflate: 0.005
    jitter: 0.002
    remesh: 0.045
    heat_noise: 1.2
    drop_heat: 0.25

pipeline:
  name: MeshSegmentation
  max_epoch: 24
  batch_size: 4
  optimizer: muon
  learning_rate: 0.006
  weight_decay: 0.05
  schedule: linear
  warmup: 0.03
  clip_norm: 2
  settle_norms: true
  num_workers: 1
  votes: 16
  main_log_dir: ./logs/human_body
