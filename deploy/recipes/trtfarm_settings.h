// Makes a C++ program obey a job's --workspace and --tactic-sources. Add two lines to it:
//
//     #include "trtfarm_settings.h"
//     trtfarm::apply(*config);  // after its own settings, just before it builds the engine
//
// Outside a job it changes nothing.
#pragma once

#include <NvInfer.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>

namespace trtfarm {

inline uint32_t tactic_bit(const std::string& name) {
    // In the order of nvinfer1::TacticSource, whose older versions lack the last names.
    const char* names[] = {"cublas", "cublas_lt", "cudnn", "edge_mask_convolutions",
                           "jit_convolutions"};
    for (uint32_t index = 0; index < sizeof(names) / sizeof(*names); index++)
        if (name == names[index]) return 1U << index;
    std::cerr << "error: unknown tactic source " << name << std::endl;
    std::exit(1);
}

inline void apply(nvinfer1::IBuilderConfig& config) {
    const char* workspace = std::getenv("TRTFARM_OPTION_WORKSPACE");
    const char* tactics = std::getenv("TRTFARM_OPTION_TACTIC_SOURCES");
    if (workspace) {
#if NV_TENSORRT_MAJOR * 100 + NV_TENSORRT_MINOR >= 804
        config.setMemoryPoolLimit(nvinfer1::MemoryPoolType::kWORKSPACE, std::stoull(workspace));
#else
        config.setMaxWorkspaceSize(std::stoull(workspace));
#endif
    }
    if (tactics) {
        uint32_t sources = config.getTacticSources();
        std::istringstream list(tactics);
        for (std::string item; std::getline(list, item, ',');) {
            const uint32_t bit = tactic_bit(item.substr(1));
            sources = item[0] == '+' ? sources | bit : sources & ~bit;
        }
        config.setTacticSources(sources);
    }
    if (workspace || tactics) std::ofstream("trtfarm-settings-applied") << "\n";
}

}  // namespace trtfarm
