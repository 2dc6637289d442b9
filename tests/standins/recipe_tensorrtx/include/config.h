#pragma once

// One of USE_FP32, USE_FP16 and USE_INT8.
#define USE_FP16

const static int kNumClass = 80;
const static int kBatchSize = 1;
constexpr static int kInputH = 640;
constexpr static int kInputW = 640;
const static int kGpuId = 3;
