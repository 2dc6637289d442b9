//! The agent as a Windows service, under the LocalService account.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use trtfarm_core::text::join;
use trtfarm_core::{Context, Problem, Result};
use windows_service::service::{
    ServiceAccess, ServiceAction, ServiceActionType, ServiceErrorControl, ServiceFailureActions,
    ServiceFailureResetPeriod, ServiceInfo, ServiceStartType, ServiceState, ServiceType,
};
use windows_service::service_manager::{ServiceManager, ServiceManagerAccess};

use super::{Service, call, put};
use crate::args::Install;
use crate::service::{ARGUMENT, NAME};

/// SYSTEM, the administrators and LocalService, by ids that are the same in every language.
const GRANTS: [&str; 3] = ["*S-1-5-18:(OI)(CI)F", "*S-1-5-32-544:(OI)(CI)F", "*S-1-5-19:(OI)(CI)M"];

pub struct Account;

fn folder(variable: &str) -> PathBuf {
    PathBuf::from(std::env::var_os(variable).unwrap_or_else(|| r"C:\".into())).join("trtfarm")
}

impl Account {
    pub fn of(how: &Install) -> Result<Self> {
        match how.user.is_some() || how.root.is_some() {
            true => Err(Problem::input("--user and --root are for Linux")
                .hint("Leave them out. The service runs as LocalService.")),
            false => Ok(Self),
        }
    }

    pub fn trtfarm_home(&self) -> PathBuf {
        folder("ProgramData")
    }
}

pub(super) fn install(
    service: &Service,
    _: &Account,
    _: Option<&Path>,
) -> Result<(Vec<PathBuf>, &'static str)> {
    let refused = |problem: Problem| problem.hint("Run this as an administrator.");
    let manager = ServiceManager::local_computer(
        None::<&str>,
        ServiceManagerAccess::CONNECT | ServiceManagerAccess::CREATE_SERVICE,
    );
    let manager = manager.context("could not reach the service manager").map_err(refused)?;
    let existing = manager.open_service(NAME, ServiceAccess::all()).ok();
    if let Some(existing) = &existing {
        let _ = existing.stop();
        while existing.query_status().is_ok_and(|it| it.current_state != ServiceState::Stopped) {
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    let home = service.home.display().to_string();
    std::fs::create_dir_all(&service.home).context(format_args!("could not make {home}"))?;
    call(&[&["icacls", &home, "/inheritance:r", "/grant:r"][..], &GRANTS].concat())?;
    let token = put(service.home.join("agent.token"), service.token.expose().as_bytes(), 0)?;
    let program = folder("ProgramFiles").join("trtfarm.exe");
    if program != service.program {
        put(
            program.clone(),
            &std::fs::read(&service.program).context("could not read this program")?,
            0,
        )?;
    }

    let own = [
        format!("--token-file={}", token.display()),
        format!("--log-file={}", service.home.join("agent.log").display()),
    ];
    let info = ServiceInfo {
        name: NAME.into(),
        display_name: "trtfarm agent".into(),
        service_type: ServiceType::OWN_PROCESS,
        start_type: ServiceStartType::AutoStart,
        error_control: ServiceErrorControl::Normal,
        executable_path: program.clone(),
        launch_arguments: [ARGUMENT.to_owned()]
            .iter()
            .chain(&service.arguments)
            .chain(&own)
            .map(OsString::from)
            .collect(),
        dependencies: Vec::new(),
        account_name: Some(r"NT AUTHORITY\LocalService".into()),
        account_password: None,
    };
    let installed = match existing {
        Some(existing) => existing.change_config(&info).map(|()| existing),
        None => manager.create_service(&info, ServiceAccess::all()),
    };
    let installed = installed.context("could not create the service").map_err(refused)?;
    // TensorRT's libraries are found along PATH.
    let variables = [("TRTFARM_HOME", home), ("PATH", std::env::var("PATH").unwrap_or_default())]
        .into_iter()
        .chain(service.variables.iter().cloned());
    let variables = join(variables.map(|(name, value)| format!("{name}={value}")), "|");
    let key = format!(r"HKLM\SYSTEM\CurrentControlSet\Services\{NAME}");
    call(&[
        "reg",
        "add",
        &key,
        "/v",
        "Environment",
        "/t",
        "REG_MULTI_SZ",
        "/s",
        "|",
        "/d",
        &variables,
        "/f",
    ])?;
    let actions = Some(vec![ServiceAction {
        action_type: ServiceActionType::Restart,
        delay: Duration::from_secs(10),
    }]);
    let _ = installed.update_failure_actions(ServiceFailureActions {
        reset_period: ServiceFailureResetPeriod::Never,
        reboot_msg: None,
        command: None,
        actions,
    });
    let _ = installed.set_failure_actions_on_non_crash_failures(true);
    installed.start::<&str>(&[]).context("could not start the service")?;
    Ok((vec![program, token], "It is starting, and its log is agent.log beside its token."))
}
