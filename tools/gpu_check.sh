#!/usr/bin/env bash
# Checks and times the kernels on a GPU, from a bare checkout. Arguments go to the benchmarks;
# the single argument `sanitize` runs the operator tests under compute-sanitizer instead.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
"$python" -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "no GPU")' || exit

operators=(tests/test_{runtime,mesh,mesh_convolution,point_convolution,pooling,decimation,search}.py)
operators+=(tests/test_{norm,sparse_convolution,superpoints,tree,triangulation}.py)
on_gpu=(-m pytest -q -k "(cuda and not host) or paper_size")
if [[ ${1-} == sanitize ]]; then
  # Without PyTorch's allocator, a tensor's end is an allocation's end.
  PYTORCH_NO_CUDA_MEMORY_CACHING=1 exec compute-sanitizer --error-exitcode 1 \
    "$python" "${on_gpu[@]}" "${operators[@]}"
fi
status=0
"$python" "${on_gpu[@]}" "${operators[@]}" tests/test_{picassonet,sstnet}.py || status=1
"$python" -m benchmarks --device cuda "$@" || status=1
exit $status
