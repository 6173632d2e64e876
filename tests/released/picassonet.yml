dataset:
  name: ScanFolder
model:
  name: PicassoNet
  depth: 1
  widths: [8, 8]
  strides: [4]
  radii: [0.3]
  decoder_widths: [8]
  stem_width: 8
  vertex_features: [height]
  facet_features: [normal, color]
pipeline:
  name: MeshSegmentation
  max_epoch: 20
  batch_size: 1
  learning_rate: 0.02
  val_every: 10
  num_workers: 0
