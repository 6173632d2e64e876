# The paper-size SSTNet and its recipe, for your own rooms, as meshes or clouds.
dataset:
  name: ScanFolder
  dataset_path:

model:
  name: SSTNet
  voxel_size: 0.02
  widths: [32, 64, 96, 128, 160]
  split_from: 0.25
  score_from: 0.3125
  superpoints:
    k: 0.01
    min_size: 20
  prepare:
    frame: centred
  augment:
    rotate: vertical
    flip: true
    distort: 0.1
    color_shift: 0.09
    max_vertices: 250000

pipeline:
  name: InstanceSegmentation
  max_epoch: 512
  batch_size: 4
  learning_rate: 0.001
  weight_decay: 0.0001
  schedule: polynomial
  num_workers: 2
  val_every: 8
  main_log_dir: ./logs/folder
