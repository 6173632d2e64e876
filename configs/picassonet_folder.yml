# The paper-size PicassoNet, for your own rooms, with or without colours.
dataset:
  name: ScanFolder
  dataset_path:

model:
  name: PicassoNet
  depth: 2
  widths: [64, 128, 256, 256, 512]
  strides: [4, 4, 4, 4]
  radii: [0.1, 0.2, 0.4, 0.8]
  decoder_widths: [128, 128, 256, 256]
  prepare:
    frame: room
    voxel_size: 0.03
  augment:
    rotate: vertical
    tilt: 0.06
    flip: true
    stretch: 0.2
    shift: 0.1
    color_shift: 0.1
    color_noise: 0.05
    drop: 0.15
    max_vertices: 65536

pipeline:
  name: MeshSegmentation
  max_epoch: 100
  batch_size: 4
  learning_rate: 0.001
  schedule: cosine
  num_workers: 2
  main_log_dir: ./logs/folder
