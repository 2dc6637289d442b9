//! GPUs as NVML reports them. The library is loaded at run time, and may be absent.

use std::path::Path;
use std::sync::LazyLock;

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::{Device, Nvml};
use trtfarm_core::target::memory_class;
use trtfarm_core::version::ComputeCapability;

use super::conditions::{Conditions, Watchdog};
use super::device::{Gpu, Kind};
use crate::sysroot::Sysroot;
use crate::warning::Warning;

const CHECK: &str =
    "Check `nvidia-smi`. After a driver upgrade, reboot; in a container, pass --gpus.";
/// `NVML_GPU_VIRTUALIZATION_MODE_VGPU`.
const VGPU_GUEST: u32 = 2;

static NVML: LazyLock<Result<Nvml, NvmlError>> = LazyLock::new(load);

fn load() -> Result<Nvml, NvmlError> {
    let programs = std::env::var_os("ProgramW6432");
    match (Nvml::init(), programs) {
        // Older Windows drivers keep it beside nvidia-smi, which is not on the search path.
        (Err(NvmlError::LibloadingError(_)), Some(programs)) if cfg!(windows) => {
            let path = Path::new(&programs).join(r"NVIDIA Corporation\NVSMI\nvml.dll");
            Nvml::builder().lib_path(path.as_os_str()).init()
        }
        (result, _) => result,
    }
}

fn failure(what: &str, error: &NvmlError) -> Warning {
    Warning::new(format!("NVML could not {what}: {error}"), CHECK)
}

pub fn gpus(warnings: &mut Vec<Warning>) -> Vec<Gpu> {
    let nvml = match &*NVML {
        Ok(nvml) => nvml,
        Err(NvmlError::LibloadingError(_)) => return Vec::new(),
        Err(error) => {
            warnings.push(failure("start", error));
            return Vec::new();
        }
    };
    let count = match nvml.device_count() {
        Ok(count) => count,
        Err(error) => {
            warnings.push(failure("count the GPUs", &error));
            return Vec::new();
        }
    };
    let mut gpus = Vec::new();
    for index in 0..count {
        match read(nvml, index) {
            Ok(found) if found.is_empty() => warnings.push(Warning::new(
                format!("GPU {index} is in MIG mode, and has no slice that this user can see"),
                "Make slices with `nvidia-smi mig -cgi PROFILE -C`, or leave MIG mode.",
            )),
            Ok(found) => gpus.extend(found),
            Err(error) => warnings.push(failure(&format!("read GPU {index}"), &error)),
        }
    }
    gpus
}

/// A card, or in MIG mode its slices: CUDA cannot use such a card whole.
fn read(nvml: &Nvml, index: u32) -> Result<Vec<Gpu>, NvmlError> {
    let device = nvml.device_by_index(index)?;
    let capability = device.cuda_compute_capability()?;
    let card = Gpu {
        uuid: device.uuid()?,
        name: device.name()?,
        kind: if is_guest(&device).unwrap_or(false) { Kind::Vgpu } else { Kind::Card },
        card: index,
        compute_capability: ComputeCapability(capability.major as u32, capability.minor as u32),
        memory: 0,
        driver_cuda: nvml.sys_cuda_driver_version()? as u32 / 1000,
    };
    if device.mig_mode().is_ok_and(|mode| mode.current == 1) {
        let slices =
            (0..device.mig_device_count()?).filter_map(|i| match device.mig_device_by_index(i) {
                Err(NvmlError::NotFound | NvmlError::NoPermission) => None,
                found => Some(found.and_then(|found| slice(&card, &found))),
            });
        return slices.collect();
    }
    Ok(vec![match query_memory(&device) {
        Err(NvmlError::NotSupported) => {
            let ram = Sysroot::of_this_host().meminfo("MemTotal");
            Gpu { kind: Kind::Integrated, memory: ram.ok_or(NvmlError::NotSupported)?, ..card }
        }
        memory => Gpu { memory: memory?.total, ..card },
    }])
}

fn slice(card: &Gpu, device: &Device<'_>) -> Result<Gpu, NvmlError> {
    let memory = query_memory(device)?.total;
    let name = match device.name() {
        Ok(name) if name.contains("MIG") => name,
        // Early drivers do not name the profile.
        _ => {
            let shape = device.attributes()?;
            let compute = shape.compute_instance_slice_count;
            let whole = shape.gpu_instance_slice_count;
            let part = if compute == whole { String::new() } else { format!("{compute}c.") };
            format!("{} MIG {part}{whole}g.{}gb", card.name, memory_class(memory))
        }
    };
    let kind = Kind::Mig { parent: card.uuid.clone() };
    Ok(Gpu { uuid: device.uuid()?, name, kind, memory, ..card.clone() })
}

fn device(gpu: &Gpu) -> Option<Device<'static>> {
    let card = NVML.as_ref().ok()?.device_by_index(gpu.card).ok()?;
    if gpu.parent().is_none() {
        return Some(card);
    }
    let mut slices =
        (0..card.mig_device_count().ok()?).filter_map(|i| card.mig_device_by_index(i).ok());
    slices.find(|slice| slice.uuid().is_ok_and(|uuid| uuid == gpu.uuid))
}

/// NVML's `nvmlMemory_t`.
#[derive(Default)]
#[repr(C)]
pub struct Memory {
    pub total: u64,
    pub free: u64,
    pub used: u64,
}

/// The wrapper has only the query that came with driver 510, and TensorRT 8 hosts run older ones.
#[allow(unsafe_code)]
fn query_memory(device: &Device<'_>) -> Result<Memory, NvmlError> {
    if let Ok(info) = device.memory_info() {
        return Ok(Memory { total: info.total, free: info.free, used: info.used });
    }
    let query = nvml_sym(device.nvml().lib().nvmlDeviceGetMemoryInfo.as_ref())?;
    let mut memory = Memory::default();
    // SAFETY: the handle lives as long as `device`, and `Memory` has the layout that NVML fills.
    nvml_try(unsafe { query(device.handle(), (&raw mut memory).cast()) }).map(|()| memory)
}

pub fn memory(gpu: &Gpu) -> Option<Memory> {
    query_memory(&device(gpu)?).ok()
}

/// What each process holds on a GPU; `None` where NVML cannot tell, as under WDDM.
pub fn processes(gpu: &Gpu) -> Option<Vec<(u32, u64)>> {
    let device = device(gpu).filter(|device| !is_wddm(device))?;
    let processes = device.running_compute_processes().ok()?.into_iter();
    processes
        .map(|process| match process.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => Some((process.pid, bytes)),
            UsedGpuMemory::Unavailable => None,
        })
        .collect()
}

/// Whether any program is using CUDA on a GPU, where NVML can tell.
pub fn has_processes(gpu: &Gpu) -> Option<bool> {
    Some(!device(gpu)?.running_compute_processes().ok()?.is_empty())
}

/// The share of the last second or less in which a kernel was running, in percent.
pub fn utilisation(gpu: &Gpu) -> Option<u32> {
    Some(device(gpu)?.utilization_rates().ok()?.gpu)
}

/// What is holding the clocks below those that were asked for, at this instant.
pub fn throttling(gpu: &Gpu) -> Option<&'static str> {
    let reasons = device(gpu)?.current_throttle_reasons().ok()?;
    let known = [
        (ThrottleReasons::SW_THERMAL_SLOWDOWN | ThrottleReasons::HW_THERMAL_SLOWDOWN, "heat"),
        (ThrottleReasons::SW_POWER_CAP, "its power limit"),
        (
            ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN | ThrottleReasons::HW_SLOWDOWN,
            "its power supply",
        ),
    ];
    known.into_iter().find_map(|(bits, why)| reasons.intersects(bits).then_some(why))
}

pub fn conditions(gpu: &Gpu) -> Conditions {
    let Some(device) = device(gpu) else { return Conditions::default() };
    let display = device.is_display_active().unwrap_or(false).then_some(Watchdog::Display);
    Conditions {
        watchdog: is_wddm(&device).then_some(Watchdog::Wddm).or(display),
        unlicensed: gpu.kind == Kind::Vgpu && is_unlicensed(&device).unwrap_or(false),
        ..Conditions::default()
    }
}

#[cfg(windows)]
fn is_wddm(device: &Device<'_>) -> bool {
    use nvml_wrapper::enum_wrappers::device::DriverModel;
    device.driver_model().is_ok_and(|model| model.current == DriverModel::WDDM)
}

#[cfg(not(windows))]
fn is_wddm(_: &Device<'_>) -> bool {
    false
}

/// Whether this is a vGPU. The wrapper has this query on Linux only.
#[allow(unsafe_code)]
fn is_guest(device: &Device<'_>) -> Result<bool, NvmlError> {
    let query = nvml_sym(device.nvml().lib().nvmlDeviceGetVirtualizationMode.as_ref())?;
    let mut mode = 0;
    // SAFETY: the handle lives as long as `device`, and `mode` outlives the call.
    nvml_try(unsafe { query(device.handle(), &raw mut mode) }).map(|()| mode == VGPU_GUEST)
}

/// Whether the guest needs a licence and holds none. The wrapper does not have this query.
#[allow(unsafe_code)]
fn is_unlicensed(device: &Device<'_>) -> Result<bool, NvmlError> {
    let query = nvml_sym(device.nvml().lib().nvmlDeviceGetGridLicensableFeatures_v4.as_ref())?;
    let mut answer = std::mem::MaybeUninit::zeroed();
    // SAFETY: the handle lives as long as `device`, and the answer is integers, valid when zero.
    let answer = unsafe {
        nvml_try(query(device.handle(), answer.as_mut_ptr()))?;
        answer.assume_init()
    };
    let mut features =
        answer.gridLicensableFeatures.iter().take(answer.licensableFeaturesCount as usize);
    Ok(answer.isGridLicenseSupported != 0 && features.all(|feature| feature.featureState == 0))
}
