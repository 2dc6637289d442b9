//! The texts in which an installation of TensorRT gives its version.

use trtfarm_core::version::TensorRtVersion;

/// Major, minor and patch.
pub type Release = [u32; 3];

fn leading_number(text: &str) -> Option<u32> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// What trtexec was compiled against, from `[TensorRT v100401] [b26]`. The build is there from 10.4.
pub fn of_banner(line: &str) -> Option<(Release, Option<u32>)> {
    let (_, rest) = line.split_once("TensorRT.trtexec [TensorRT v")?;
    let (number, (_, rest)) = (leading_number(rest)?, rest.split_once(']')?);
    let unit = if number < 10_000 { 1000 } else { 10_000 };
    let build = rest.strip_prefix(" [b").and_then(leading_number);
    Some(([number / unit, number % unit / 100, number % 100], build))
}

/// From a name such as `libnvinfer.so.8.2.1`.
pub fn of_library_name(name: &str) -> Option<Release> {
    let parts = name.strip_prefix("libnvinfer.so.")?.split('.').map(|part| part.parse().ok());
    parts.collect::<Option<Vec<u32>>>()?.first_chunk().copied()
}

/// From the name that an archive unpacks to, such as `TensorRT-8.6.1.6`.
pub fn of_folder_name(name: &str) -> Option<TensorRtVersion> {
    name.strip_prefix("TensorRT-")?.parse().ok()
}

/// From `NvInferVersion.h`, where later releases define each number by way of another macro.
pub fn of_header(text: &str) -> Option<TensorRtVersion> {
    let defined = |name: &str| {
        text.lines().find_map(|line| {
            let mut words = line.split_whitespace();
            (words.next()? == "#define" && words.next()? == name).then(|| words.next())?
        })
    };
    let number = |part| {
        let value = defined(&format!("NV_TENSORRT_{part}"))?;
        value.parse().ok().or_else(|| defined(value)?.parse().ok())
    };
    Some(TensorRtVersion([number("MAJOR")?, number("MINOR")?, number("PATCH")?, number("BUILD")?]))
}

/// The version and CUDA's major version of `release`, as far as dpkg's status file has them. The
/// library's own package had only three numbers before 8.6, and then `tensorrt` has the fourth.
pub fn of_packages(status: &str, release: Release) -> (Option<TensorRtVersion>, Option<u32>) {
    let version_of = |package: &str| {
        status.split("\n\n").find_map(|entry| {
            let field = |name: &str| entry.lines().find_map(|line| line.strip_prefix(name));
            let installed = field("Status: ")?.ends_with(" installed");
            let version = field("Version: ")?;
            let numbers = version.split(['-', '+']).next()?;
            let is_it = field("Package: ")? == package
                && of_library_name(&format!("libnvinfer.so.{numbers}"))? == release;
            let cuda = version.split_once("+cuda").and_then(|(_, cuda)| leading_number(cuda));
            (installed && is_it).then(|| (numbers.parse().ok(), cuda))
        })
    };
    let Some((version, cuda)) = version_of(&format!("libnvinfer{}", release[0])) else {
        return (None, None);
    };
    (version.or_else(|| version_of("tensorrt")?.0), cuda)
}

/// The major version of the CUDA runtime that a program is linked to, if it is not linked in.
pub fn cuda_of_program(bytes: &[u8]) -> Option<u32> {
    let text = String::from_utf8_lossy(bytes);
    let after = |name| text.split(name).skip(1).find_map(leading_number);
    // Windows has `cudart64_102`, `cudart64_110` and then `cudart64_12`.
    after("libcudart.so.").or_else(|| after("cudart64_").map(|n| if n > 99 { n / 10 } else { n }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_banner_has_a_build_number_only_if_it_says_so() {
        let banner = |rest| of_banner(&format!("&&&& RUNNING TensorRT.trtexec [TensorRT {rest}"));
        assert_eq!(banner("v8201] # trtexec [b7]"), Some(([8, 2, 1], None)));
        assert_eq!(banner("v100300] # trtexec"), Some(([10, 3, 0], None)));
        assert_eq!(banner("v101401] [b48] # trtexec"), Some(([10, 14, 1], Some(48))));
        assert_eq!(of_banner("usage: ls"), None);
    }

    #[test]
    fn a_header_is_read_through_one_alias() {
        let header = "#define TRT_BUILD_ENTERPRISE 48\n#define NV_TENSORRT_MAJOR 10 //!< major\n\
            #define NV_TENSORRT_MINOR 14\r\n#define NV_TENSORRT_PATCH 1\n\
            #define NV_TENSORRT_BUILD TRT_BUILD_ENTERPRISE\n";
        assert_eq!(of_header(header), Some(TensorRtVersion([10, 14, 1, 48])));
        assert_eq!(of_header(&header.replace("48", "")), None);
    }

    #[test]
    fn only_installed_packages_of_the_librarys_release_count() {
        let status = "Package: libnvinfer8\nStatus: install ok installed\n\
            Version: 8.2.1-1+cuda10.2\n\n\
            Package: tensorrt\nStatus: install ok installed\nVersion: 8.2.1.9-1+cuda10.2\n\n\
            Package: libnvinfer10\nStatus: deinstall ok config-files\nVersion: 10.3.0.30-1+cuda12.5";
        assert_eq!(of_packages(status, [8, 2, 1]), (Some(TensorRtVersion([8, 2, 1, 9])), Some(10)));
        assert_eq!(of_packages(&status.replace("8.2.1.9", "8.0.1.6"), [8, 2, 1]), (None, Some(10)));
        assert_eq!(of_packages(status, [10, 3, 0]), (None, None));
    }

    #[test]
    fn cuda_is_told_from_the_runtimes_name() {
        assert_eq!(cuda_of_program(b"\xff\0libcudart.so.11.0\0"), Some(11));
        assert_eq!(cuda_of_program(b"cudart64_102.dll"), Some(10));
        assert_eq!(cuda_of_program(b"cudart64_12.dll"), Some(12));
        assert_eq!(cuda_of_program(b"libcuda.so.1"), None);
    }
}
