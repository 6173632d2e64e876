# The recipe of sstnet_scannet, on ScanNet200's classes. It has not been tuned for them.
dataset:
  name: ScannetMesh
  dataset_path:
  benchmark: scannet200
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
  balance_classes: 0.25  # the tail classes are very rare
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
  main_log_dir: ./logs/scannet200
