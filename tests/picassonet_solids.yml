# A small network for the meshes of solids.py.
dataset:
  name: ScanFolder
  dataset_path:

model:
  name: PicassoNet
  depth: 1
  widths: [32, 64, 64]
  strides: [4, 4]
  radii: [0.2, 0.4]
  decoder_widths: [32, 64]
  stem_width: 32
  vertex_features: [height]
  facet_features: [normal, bend]
  augment:
    flip: true
    stretch: 0.1

pipeline:
  name: MeshSegmentation
  max_epoch: 9
  batch_size: 4
  learning_rate: 0.005
  num_workers: 0
  main_log_dir: ./logs/demo
