#!/usr/bin/env bash
# Checks and times the kernels on a GPU, from a bare checkout, within eight minutes.
#   gpu_check.sh            the check, the tests and the benchmarks; or name some of the three
#   gpu_check.sh sanitize   the operator tests under compute-sanitizer
# DEVICE=cpu rehearses it without a GPU, and SLOWER=3 gives each stage three times as long.
set -uo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH=$PWD PYTHONUNBUFFERED=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
python=${PYTHON:-python3} device=${DEVICE:-cuda}
"$python" - "$device" <<'END' || exit
import importlib.util, sys
needed = "torch numba scipy jaxtyping annotated_types pytest hypothesis".split()
needed += "filelock PIL platformdirs pydantic rich tensorboard threadpoolctl yaml".split()  # to train
needed += ["cupy"] * (sys.argv[1] != "cpu")
if missing := [name for name in needed if not importlib.util.find_spec(name)]:
    sys.exit(f"These packages are missing: {' '.join(missing)}")
if sys.argv[1] != "cpu" and not importlib.import_module("torch").cuda.is_available():
    sys.exit("PyTorch finds no GPU. DEVICE=cpu rehearses without one.")
END

operators=(tests/test_{runtime,mesh,mesh_convolution,point_convolution,pooling,decimation,search}.py)
operators+=(tests/test_{norm,sparse_convolution,tensor_cores,superpoints,tree,triangulation,winding}.py)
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
    tests) stage tests 190 "$python" "${pytest[@]}" "${operators[@]}" tests/test_{picassonet,sstnet,training}.py ;;
    # The benchmarks get whatever time is left.
    benchmarks) stage benchmarks $((465 - SECONDS / ${SLOWER:-1})) \
      "$python" -m benchmarks --device "$device" --quick ;;
    # Without PyTorch's allocator, a tensor's end is an allocation's end.
    sanitize) PYTORCH_NO_CUDA_MEMORY_CACHING=1 stage sanitize 470 \
      compute-sanitizer --error-exitcode 1 "$python" "${pytest[@]}" "${operators[@]}" ;;
    *) failed+=("$name, which is no stage") ;;
  esac
done
for name in "${failed[@]}"; do echo "FAILED: $name" >&2; done
exit $((${#failed[@]} > 0))
