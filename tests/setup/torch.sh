# shellcheck shell=bash
# PyTorch for the CPU, for the tests of the shipped recipes. It uses the functions of install.sh.
# OpenBLAS is asked for, to keep the much larger MKL out.

pytorch=(pytorch-cpu=2.10 onnx 'libblas=*=*openblas')
once torch conda_forge "${pytorch[@]}"
