# A small network for the meshes of solids.py.
dataset:
  name: ScanFolder
  dataset_path:

model:
  name: SSTNet
  voxel_size: 0.05
  widths: [32, 32, 32]
  blocks: 1
  color: false
  positions: local
  score_from: 0.7
  split_widths: [64, 64]
  clique_widths: [32, 32]
  prepare:
    frame: room
  augment:
    flip: true
    stretch: 0.1

pipeline:
  name: InstanceSegmentation
  max_epoch: 12
  batch_size: 2
  learning_rate: 0.005
  num_workers: 0
  main_log_dir: ./logs/demo
