//! The names of the codes with which allocators' routines fail.

use hunt_replayer::{Pool, Recording, RoutineId};

const ERRNO: [(i32, &str); 2] = [(12, "ENOMEM"), (22, "EINVAL")];

/// The code, its name in CUDA's runtime after `cudaError`, and its name in the driver after `CUDA_ERROR_`.
const CUDA: [(i32, &str, &str); 22] = [
    (1, "InvalidValue", "INVALID_VALUE"),
    (2, "MemoryAllocation", "OUT_OF_MEMORY"),
    (3, "InitializationError", "NOT_INITIALIZED"),
    (4, "CudartUnloading", "DEINITIALIZED"),
    (34, "StubLibrary", "STUB_LIBRARY"),
    (35, "InsufficientDriver", ""),
    (46, "DevicesUnavailable", "DEVICE_UNAVAILABLE"),
    (100, "NoDevice", "NO_DEVICE"),
    (101, "InvalidDevice", "INVALID_DEVICE"),
    (201, "DeviceUninitialized", "INVALID_CONTEXT"),
    (214, "ECCUncorrectable", "ECC_UNCORRECTABLE"),
    (304, "OperatingSystem", "OPERATING_SYSTEM"),
    (400, "InvalidResourceHandle", "INVALID_HANDLE"),
    (700, "IllegalAddress", "ILLEGAL_ADDRESS"),
    (709, "ContextIsDestroyed", "CONTEXT_IS_DESTROYED"),
    (710, "Assert", "ASSERT"),
    (719, "LaunchFailure", "LAUNCH_FAILED"),
    (800, "NotPermitted", "NOT_PERMITTED"),
    (801, "NotSupported", "NOT_SUPPORTED"),
    (803, "SystemDriverMismatch", "SYSTEM_DRIVER_MISMATCH"),
    (900, "StreamCaptureUnsupported", "STREAM_CAPTURE_UNSUPPORTED"),
    (999, "Unknown", "UNKNOWN"),
];

/// The code's name, or `error N` where it has none.
pub fn name(recording: &Recording, routine: RoutineId, code: i32) -> String {
    let cuda = CUDA.iter().find(|row| row.0 == code);
    let named = recording.tables().routines.get(&routine).and_then(|routine| match routine.pool {
        Pool::Malloc => ERRNO.iter().find(|row| row.0 == code).map(|row| row.1.to_owned()),
        Pool::Own(_) => None,
        _ if routine.name.starts_with("cuda") => cuda.map(|row| format!("cudaError{}", row.1)),
        _ => cuda.filter(|row| !row.2.is_empty()).map(|row| format!("CUDA_ERROR_{}", row.2)),
    });
    named.unwrap_or_else(|| format!("error {code}"))
}
