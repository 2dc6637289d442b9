# shellcheck shell=bash
# NVIDIA's binding modules of classic TensorRT, over the stubs in tests/standins/bindings. It uses
# the functions of install.sh.

# binding_wheel FOLDER PYTHON WHEEL
binding_wheel() {
    local release
    release=$("$2" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
    "$2" -m venv --without-pip "$1"
    "$tools/python/bin/pip" install --quiet --no-deps --no-compile --python-version "$release" \
        --target "$1/lib/python$release/site-packages" "$3"
}

# bindings VERSION PYTHON WHEEL: makes bindings-MAJOR.MINOR, whose library has the four-part VERSION.
bindings() {
    local name=bindings-${1%.*.*}
    once "$name" binding_wheel "$2" "$3"
    tests/standins/bindings/build.sh "$tools/$name" "$1" "$tools/python/bin/python"
}

# The older wheels exist only for older Pythons. These two are a Jetson Nano's and JetPack 6's.
program python3.10 bin/python3.10 conda_forge 'python=3.10.*=*_cpython'
bindings 8.6.1.6 "$tools/bin/python3.6" tensorrt-bindings==8.6.1
bindings 10.3.0.26 "$tools/bin/python3.10" tensorrt-cu12-bindings==10.3.0
bindings 10.16.1.11 python3 tensorrt-cu12-bindings==10.16.1.11
bindings 11.4.0.106 python3 tensorrt-cu12-bindings==11.4.0.106
# Before TensorRT 10 a refit needs NumPy. It lies apart, since nothing else may need it.
numpy_for_3_6() {
    "$tools/python/bin/pip" install --quiet --no-deps --no-compile --python-version 3.6 --target "$1" "$2"
}
once numpy-3.6 numpy_for_3_6 numpy==1.19.5
