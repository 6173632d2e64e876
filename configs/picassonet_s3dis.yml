# The paper-size PicassoNet on S3DIS: 3 cm meshes, made from the points unless dataset.mesh_path is set.
dataset:
  name: S3DISMesh
  dataset_path:
  test_area_idx: 5

model:
  name: PicassoNet
  depth: 2
  widths: [64, 128, 256, 256, 512]
  strides: [4, 4, 4, 4]
  radii: [0.1, 0.2, 0.4, 0.8]
  decoder_widths: [128, 128, 256, 256]
  balance_classes: 0  # the paper weighs no class; 0.5 weighs by 1 / sqrt(frequency)
  prepare:
    frame: room
    voxel_size: 0.03
    max_edge: 0.06
  augment:
    rotate: vertical
    tilt: 0.06
    flip: true
    stretch: 0.2
    shift: 0.1
    color_shift: 0.1
    color_noise: 0.05
    drop: 0.15
    max_vertices: 250000

pipeline:
  name: MeshSegmentation
  max_epoch: 300
  repeats: 20
  batch_size: 16
  batch_vertices: 1400000
  learning_rate: 0.001
  schedule: exponential
  scheduler_gamma: 0.98
  num_workers: 4
  val_every: 10
  votes: 20
  main_log_dir: ./logs/s3dis
