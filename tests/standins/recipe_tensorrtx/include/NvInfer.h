// Stands in for the part of TensorRT 8.0's header that trtfarm_settings.h uses.
#pragma once

#include <cstddef>
#include <cstdint>

#define NV_TENSORRT_MAJOR 8
#define NV_TENSORRT_MINOR 0

namespace nvinfer1 {
struct IBuilderConfig {
    std::size_t workspace = 16 << 20;
    uint32_t sources = 7;
    void setMaxWorkspaceSize(std::size_t bytes) { workspace = bytes; }
    uint32_t getTacticSources() const { return sources; }
    void setTacticSources(uint32_t bits) { sources = bits; }
};
}  // namespace nvinfer1
