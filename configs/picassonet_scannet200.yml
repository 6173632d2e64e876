# The recipe of picassonet_scannet, on ScanNet200's classes. It has not been tuned for them.
dataset:
  name: ScannetMesh
  dataset_path:
  benchmark: scannet200
  test_split: test  # which has no labels, and gives a submission; val gives scores

model:
  name: PicassoNet
  depth: 2
  widths: [64, 128, 256, 256, 512]
  strides: [4, 4, 4, 4]
  radii: [0.1, 0.2, 0.4, 0.8]
  decoder_widths: [128, 128, 256, 256]
  balance_classes: 0.25  # the tail classes are very rare
  prepare:
    frame: room
    voxel_size: 0.04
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
  max_epoch: 300
  batch_size: 16
  batch_vertices: 1400000
  learning_rate: 0.001
  schedule: exponential
  scheduler_gamma: 0.98
  num_workers: 4
  val_every: 10
  votes: 20
  main_log_dir: ./logs/scannet200
