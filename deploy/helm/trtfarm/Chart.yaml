apiVersion: v2
name: trtfarm
description: A build farm for TensorRT plans.
type: application
version: 0.1.0
appVersion: 0.1.0
