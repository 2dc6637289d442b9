//! Which TensorRT, which opset or which rewrite gets round an operator that is not supported.

use std::sync::LazyLock;

use serde::Deserialize;

use trtfarm_core::version::{Flavor, TensorRtVersion, VersionPrefix};

use super::tools::Tools;

/// The newest release that the table was checked against.
const NEWEST_CHECKED: &str = "11.1";

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("operators.toml")).expect("the embedded table is tested")
});

#[derive(Deserialize)]
struct Table {
    operator: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    names: Vec<String>,
    /// The first TensorRT that imports these operators, if any does.
    since: Option<String>,
    /// The opset that introduced them.
    opset: Option<u32>,
    /// Whether exporters write the same computation with other operators below that opset.
    #[serde(default)]
    is_decomposed: bool,
    /// Whether a plugin library provides them, and not the parser.
    #[serde(default)]
    is_plugin: bool,
    /// What people do without them.
    instead: Option<String>,
    /// The last TensorRT-RTX that is known to lack them, if classic TensorRT has them.
    rtx_lacks_until: Option<String>,
}

pub(super) fn summary(operator: &str) -> String {
    format!("TensorRT has no operator or plugin named `{operator}`")
}

/// Where the plugin of this name comes from, if the table knows.
pub(super) fn plugin_source(name: &str) -> Option<String> {
    find(name).filter(|entry| entry.is_plugin)?.instead.clone()
}

/// What to do about an operator of an ONNX model.
pub(super) fn hints(operator: &str, tools: Tools) -> Vec<String> {
    let Some(entry) = find(operator) else {
        return vec![
            format!(
                "If `{operator}` is a plugin, compile its library for this TensorRT. Its name, \
                 version and namespace must be those in the model."
            ),
            tools.how("plugin"),
            "Otherwise export the model with that operation written in standard ONNX operators."
                .to_owned(),
        ];
    };
    let mut hints = Vec::new();
    if entry.is_decomposed
        && let Some(opset) = entry.opset
    {
        hints.push(format!(
            "Export the model at opset {} or less, where `{operator}` is written with other \
             operators.",
            opset - 1
        ));
    }
    match &entry.since {
        Some(since) => hints.push(format!("TensorRT {since} and later import `{operator}`.")),
        None if entry.is_plugin => {}
        None => hints.push(format!("No TensorRT up to {NEWEST_CHECKED} imports `{operator}`.")),
    }
    hints.extend(entry.instead.clone());
    if entry.is_plugin {
        hints.push(tools.how("plugin"));
    }
    hints
}

/// What to do about an operator that only classic TensorRT is known to have.
pub(super) fn lack_in_rtx(operator: &str) -> Option<Vec<String>> {
    let entry = find(operator)?;
    let (last, since) = entry.rtx_lacks_until.as_ref().zip(entry.since.as_ref())?;
    let lack = format!(
        "TensorRT-RTX up to {last} does not have `{operator}`. Classic TensorRT has it from {since}."
    );
    Some([lack].into_iter().chain(entry.instead.clone()).collect())
}

/// Why that TensorRT cannot build a model that has `operator`, and what to do, if that is known.
pub fn lack_of(operator: &str, flavor: Flavor, version: TensorRtVersion) -> Option<String> {
    let entry = find(operator).filter(|entry| !entry.is_plugin)?;
    let numbers = |release: &str| {
        let prefix: VersionPrefix = release.parse().expect("the embedded table is tested");
        prefix.numbers().to_vec()
    };
    let own = &version.0[..2];
    match (flavor, &entry.since, &entry.rtx_lacks_until) {
        (_, None, _) => entry.instead.clone(),
        (Flavor::Classic, Some(since), _) if own < &numbers(since)[..] => {
            Some(hints(operator, Tools::default()).join(" "))
        }
        (Flavor::Rtx, Some(since), Some(last)) if own <= &numbers(last)[..] => {
            Some(format!("Classic TensorRT has it from {since}."))
        }
        _ => None,
    }
}

fn find(operator: &str) -> Option<&'static Entry> {
    TABLE.operator.iter().find(|entry| entry.names.iter().any(|name| name == operator))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operator_gets_the_tensorrt_and_the_opset_that_would_do() {
        let hints = |operator| hints(operator, Tools::default().in_a_job()).concat();
        assert!(hints("LayerNormalization").contains("opset 16 or less"));
        assert!(hints("LayerNormalization").contains("TensorRT 8.6"));
        assert!(
            hints("GridSample").contains("TensorRT 8.5") && !hints("GridSample").contains("opset")
        );
        assert!(hints("Unique").contains("No TensorRT"));
        assert!(hints("NMS_TRT").contains("initLibNvInferPlugins"));
        assert!(hints("PolarWarp").contains("--plugin"));
    }

    #[test]
    fn a_release_lacks_what_came_later_or_never() {
        let lacks = |operator, flavor, version: &str| {
            lack_of(operator, flavor, version.parse().unwrap()).is_some()
        };
        assert!(lacks("LayerNormalization", Flavor::Classic, "8.5.3.1"));
        assert!(!lacks("LayerNormalization", Flavor::Classic, "8.6.1.6"));
        assert!(
            lacks("NonZero", Flavor::Rtx, "1.7.1.116") && lacks("Det", Flavor::Rtx, "1.4.0.76")
        );
        assert!(lacks("RoiAlign", Flavor::Rtx, "1.4.0.76"));
        assert!(!lacks("RoiAlign", Flavor::Rtx, "1.7.1.116"));
        assert!(!lacks("Conv", Flavor::Classic, "8.0.1.6"));
    }

    #[test]
    fn each_operator_is_listed_once_with_a_way_out() {
        for entry in &TABLE.operator {
            assert!(entry.since.is_some() || entry.instead.is_some(), "{:?}", entry.names);
            assert!(!entry.is_decomposed || entry.opset.is_some(), "{:?}", entry.names);
            for release in entry.since.iter().chain(&entry.rtx_lacks_until) {
                assert_eq!(release.parse::<VersionPrefix>().unwrap().numbers().len(), 2);
            }
            for name in &entry.names {
                assert!(std::ptr::eq(find(name).unwrap(), entry), "{name} is listed twice");
            }
        }
    }
}
