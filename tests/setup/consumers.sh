# shellcheck shell=bash
# The real Triton and Ultralytics, which load what `fetch --layout` writes. It uses the functions of
# install.sh, the Python 3.10 of bindings.sh and the PyTorch of torch.sh.

# pytriton's wheel holds a whole Triton with the Python backend, whose stub needs libpython.
triton_server() {
    local packages=$1/lib/python3.10/site-packages
    "$tools/bin/python3.10" -m venv --without-pip "$1"
    "$tools/python/bin/pip" install --quiet --no-deps --no-compile --python-version 3.10 --target "$packages" "${@:2}"
    local server=$packages/pytriton/tritonserver
    cp "$server/python_backend_stubs/3.10/triton_python_backend_stub" "$server/backends/python"
    chmod +x "$server/bin/tritonserver" "$server/backends/python/triton_python_backend_stub"
    ln -s "${server#"$1/"}" "$1/server"
}

# Its own requirements would bring a second PyTorch, with CUDA, and all that training needs. PyPI's
# torchvision does not load into conda-forge's PyTorch, so this environment links that PyTorch again.
ultralytics() {
    conda_forge "$1" "${pytorch[@]}" torchvision pip
    local pip=("$1/bin/python" -m pip install --quiet --no-compile --root-user-action ignore)
    "${pip[@]}" opencv-python-headless psutil pyyaml requests 'tritonclient[http]==2.*'
    "${pip[@]}" --no-deps "${@:2}"
}

once triton-server triton_server nvidia-pytriton==0.7.0 numpy==1.26.4 onnxruntime==1.20.1
once ultralytics ultralytics ultralytics==8.4.190
