#!/usr/bin/env bash
# Checks and times the kernels on a GPU, from a bare checkout, within eight minutes.
#   gpu_check.sh            the check, the tests and the benchmarks; or name some of the three
#   gpu_check.sh sanitize   the operator tests under compute-sanitizer
# DEVICE=cpu rehearses it without a GPU, and SLOWER=3 gives each stage three times as long.
set -uo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH=$PWD PYTHONUNBUFFERED=1
python=${PYTHON:-python3} device=${DEVICE:-cuda}
"$python" -c "import torch; torch.ones(1, device='$device')" 2>/dev/null ||
  { echo "PyTorch cannot use the device $device" >&2; exit 1; }

operators=(tests/test_{runtime,mesh,mesh_convolution,point_convolution,pooling,decimation,search}.py)
operators+=(tests/test_{norm,sparse_convolution,tensor_cores,superpoints,tree,triangulation}.py)
pytest=(-m pytest -q --tb=short -p no:cacheprovider -k "[$device")
failed=()

stage() { # its name, its seconds, and its command
  local name=$1 limit=$(($2 * ${SLOWER:-1})) started=$SECONDS
  shift 2
  echo "== $name"
  timeout --kill-after=5 "$limit" "$@" || failed+=("$name (status $?; 124 means out of time)")
  echo "== $name took $((SECONDS - started)) s of $limit"
}

for name in ${@:-check tests benchmarks}; do
  case $name in
    check) stage check 110 "$python" -c "import sys, torch; from o3d_picasso.cli.check import check
sys.exit(check(torch.device('$device')))" ;;
    tests) stage tests 190 "$python" "${pytest[@]}" "${operators[@]}" tests/test_{picassonet,sstnet}.py ;;
    benchmarks) stage benchmarks 160 "$python" -m benchmarks --device "$device" --quick ;;
    # Without PyTorch's allocator, a tensor's end is an allocation's end.
    sanitize) PYTORCH_NO_CUDA_MEMORY_CACHING=1 stage sanitize 470 \
      compute-sanitizer --error-exitcode 1 "$python" "${pytest[@]}" "${operators[@]}" ;;
    *) failed+=("$name, which is no stage") ;;
  esac
done
for name in "${failed[@]}"; do echo "FAILED: $name" >&2; done
exit $((${#failed[@]} > 0))
