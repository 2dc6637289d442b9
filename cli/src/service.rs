//! Running under Windows's service manager.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use windows_service::service::{
    ServiceControl, ServiceControlAccept, ServiceExitCode, ServiceState, ServiceStatus, ServiceType,
};
use windows_service::service_control_handler::{self, ServiceControlHandlerResult};
use windows_service::service_dispatcher;

use crate::signals;

pub const NAME: &str = "trtfarm-agent";
/// As the first argument, makes the rest run as a service.
pub const ARGUMENT: &str = "--as-service";

pub fn run_if_asked() -> Option<ExitCode> {
    std::env::args_os().nth(1).filter(|first| first == ARGUMENT)?;
    Some(service_dispatcher::start(NAME, serve).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

extern "system" fn serve(_: u32, _: *mut *mut u16) {
    let control = |control| match control {
        ServiceControl::Stop | ServiceControl::Shutdown => {
            signals::STOP.notify_one();
            ServiceControlHandlerResult::NoError
        }
        ServiceControl::Interrogate => ServiceControlHandlerResult::NoError,
        _ => ServiceControlHandlerResult::NotImplemented,
    };
    let Ok(handle) = service_control_handler::register(NAME, control) else { return };
    let tell = |current_state, exit_code| {
        let _ = handle.set_service_status(ServiceStatus {
            service_type: ServiceType::OWN_PROCESS,
            current_state,
            controls_accepted: ServiceControlAccept::STOP | ServiceControlAccept::SHUTDOWN,
            exit_code,
            checkpoint: 0,
            wait_hint: Duration::ZERO,
            process_id: None,
        });
    };
    tell(ServiceState::Running, ServiceExitCode::NO_ERROR);
    let arguments: Vec<OsString> =
        std::env::args_os().filter(|argument| argument != ARGUMENT).collect();
    let has_failed = crate::run(arguments) != ExitCode::SUCCESS;
    tell(
        ServiceState::Stopped,
        if has_failed { ServiceExitCode::ServiceSpecific(1) } else { ServiceExitCode::NO_ERROR },
    );
}
