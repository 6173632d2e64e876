# The paper's SSTNet and recipe on ScanNet v2, with its own superpoints where it has them.
dataset:
  name: ScannetMesh
  dataset_path:
  test_split: test  # which has no labels, and gives a submission; val gives scores

model:
  name: SSTNet
  voxel_size: 0.02
  widths: [32, 64, 96, 128, 160]
  background: [wall, floor]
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
  num_workers: 4
  val_every: 8
  main_log_dir: ./logs/scannet
