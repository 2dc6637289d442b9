//! What stands between a plan and a consumer that is to load it.

use trtfarm_base::text::join;
use trtfarm_core::name::ModelName;
use trtfarm_core::record::Manifest;
use trtfarm_core::version::Flavor;

use super::{Layout, ort};

pub fn warnings(layout: Layout, model: &ModelName, manifest: &Manifest) -> Vec<String> {
    let consumer = match layout {
        Layout::Plan => return Vec::new(),
        Layout::Triton => "Triton",
        Layout::Deepstream => "DeepStream",
        Layout::Ultralytics => "Ultralytics",
        Layout::Ort => "ONNX Runtime",
    };
    let options = &manifest.spec.options;
    let mut warnings = Vec::new();
    if manifest.target.flavor == Flavor::Rtx {
        warnings.push(if layout.loads_only_classic() {
            format!(
                "{consumer} cannot load this plan of {model}, which is from TensorRT-RTX. Build it \
                 for a target with the classic TensorRT that {consumer} uses"
            )
        } else {
            format!(
                "this plan of {model} is from TensorRT-RTX, so {consumer} loads it only with {}",
                ort::provider(Flavor::Rtx)
            )
        });
    }
    if options.version_compatible {
        warnings.push(match layout {
            Layout::Triton => format!(
                "Triton loads {model} only with --backend-config=tensorrt,version-compatible=true"
            ),
            Layout::Ort => format!(
                "{model} is version-compatible, and {consumer} may refuse the host code in such a \
                 plan. If it does, build it without --version-compatible"
            ),
            _ => format!(
                "{consumer} cannot load {model}, since it does not allow the host code in a \
                 version-compatible plan. Build it without --version-compatible"
            ),
        });
    }
    warnings.extend(of_plugins(layout, model, manifest));
    if options.profiles.len() > 1 && layout != Layout::Triton {
        let shapes = options.profiles[0].iter().map(|(name, shape)| format!("{name}={shape}"));
        warnings.push(format!(
            "{model} has {} profiles, and {consumer} uses only the first: {}",
            options.profiles.len(),
            join(shapes, ", ")
        ));
    }
    warnings
}

fn of_plugins(layout: Layout, model: &ModelName, manifest: &Manifest) -> Option<String> {
    let libraries = &manifest.product.companions;
    let names = join(libraries.iter().map(|it| it.path.as_str()), ", ");
    match (layout, libraries.len()) {
        (Layout::Plan, _) | (_, 0) | (Layout::Deepstream, 1) => None,
        (Layout::Triton, _) => Some(format!(
            "Triton needs the libraries beside {model} in --backend-config=tensorrt,plugins=…: {names}"
        )),
        (Layout::Deepstream, _) => Some(format!(
            "nvinfer loads one library, so put the other plugins of {model} in LD_PRELOAD: {names}"
        )),
        (Layout::Ultralytics, _) => Some(format!(
            "Ultralytics loads no plugins, so load those of {model} first, with ctypes.CDLL: {names}"
        )),
        (Layout::Ort, _) => Some(format!(
            "ONNX Runtime needs the libraries beside {model} in trt_extra_plugin_lib_paths: {names}"
        )),
    }
}

#[cfg(test)]
mod tests {
    use trtfarm_core::record::Companion;

    use super::*;
    use crate::deliver::layout::sample::plan;

    #[test]
    fn each_consumer_is_warned_of_host_code_plugins_and_profiles_that_it_ignores() {
        let mut manifest = plan("x:b -> y:b", &["x=1", "x=2..8"]);
        manifest.spec.options.version_compatible = true;
        for path in ["a.so", "b.so"] {
            let file = manifest.product.plan;
            manifest.product.companions.push(Companion { path: path.parse().unwrap(), file });
        }
        let first = "uses only the first: x=1";
        for (layout, expected) in [
            (Layout::Plan, &[][..]),
            (Layout::Triton, &["version-compatible=true", "plugins="]),
            (Layout::Deepstream, &["cannot load", "LD_PRELOAD", first]),
            (Layout::Ultralytics, &["cannot load", "ctypes.CDLL", first]),
            (Layout::Ort, &["may refuse", "trt_extra_plugin_lib_paths", first]),
        ] {
            let warned = warnings(layout, &"m".parse().unwrap(), &manifest);
            assert_eq!(warned.len(), expected.len(), "{warned:?}");
            assert!(warned.iter().zip(expected).all(|(it, part)| it.contains(part)), "{warned:?}");
        }
    }
}
