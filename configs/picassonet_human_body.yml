# Part segmentation of whole shapes, in any units, position and orientation.
dataset:
  name: ScanFolder
  dataset_path:

model:
  name: PicassoNet
  depth: 2
  widths: [32, 64, 96, 128]
  strides: [3, 3, 3]
  radii: [0, 0, 0]
  decoder_widths: [48, 64, 96]
  decoder_depth: 1
  stem_width: 32
  vertex_features: [heat]
  facet_features: [shape, bend]
  components: 4
  label_smoothing: 0.1
  prepare:
    frame: shape
  augment:
    rotate: any
    flip: true
    stretch: 0.2
    jitter: 0.001

pipeline:
  name: MeshSegmentation
  max_epoch: 30
  batch_size: 8
  learning_rate: 0.005
  weight_decay: 0.05
  num_workers: 1
  votes: 8
  main_log_dir: ./logs/human_body
