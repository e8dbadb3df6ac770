//! The routines of CUDA's runtime and driver. A symbol may have any of [`SUFFIXES`] behind the name that is listed.

use hunt_traces::Pool;

use super::hooks::Word::{Argument, Constant, Field, Stacked};
use super::hooks::{Cuboid, Further, Role, Word};
use super::row::{Row, allocate, free, row};

/// For a stream that each thread has of its own.
pub const SUFFIXES: [&str; 2] = ["_ptds", "_ptsz"];

/// The driver's numbers for host memory, and for an array, which has no address.
pub const HOST_MEMORY: u32 = 1;
pub const ARRAY_MEMORY: u32 = 3;

/// Whether a function is part of the interface, as `cudaGraphLaunch` and `cuMemMap` are.
pub fn is_routine(name: &[u8]) -> bool {
    let rest = name.strip_prefix(b"cuda").or_else(|| name.strip_prefix(b"cu"));
    rest.and_then(<[u8]>::first).is_some_and(u8::is_ascii_uppercase)
}

const fn copy(symbols: &'static [&'static str]) -> Row {
    row(Role::Copy, symbols).given(0).of(Pool::Pinned)
}

const fn by_rows(symbols: &'static [&'static str], cuboid: &'static Cuboid<Word>) -> Row {
    copy(symbols).with(Further::Cuboid(cuboid))
}

/// Rows at the first argument, with the second between them.
const fn rows(width: Word, height: Word) -> Cuboid<Word> {
    Cuboid {
        start: Argument(0),
        host_start: Constant(0),
        memory_kind: Constant(0),
        corner: [Constant(0); 3],
        extent: [width, height, Constant(1)],
        pitch: Argument(1),
        slice_rows: Constant(0),
    }
}

/// `CUDA_MEMCPY2D`
const DRIVER_2D: Cuboid<Word> = Cuboid {
    start: Field(88),
    host_start: Field(80),
    memory_kind: Field(72),
    corner: [Field(56), Field(64), Constant(0)],
    extent: [Field(112), Field(120), Constant(1)],
    pitch: Field(104),
    slice_rows: Constant(0),
};

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`
const DRIVER_3D: Cuboid<Word> = Cuboid {
    start: Field(136),
    host_start: Field(128),
    memory_kind: Field(120),
    corner: [Field(88), Field(96), Field(104)],
    extent: [Field(176), Field(184), Field(192)],
    pitch: Field(160),
    slice_rows: Field(168),
};

/// `cudaMemcpy3DParms` and `cudaMemcpy3DPeerParms`, which differ in where the destination starts.
const fn runtime_3d(position: u8, extent: u8) -> Cuboid<Word> {
    Cuboid {
        start: Field(position + 24),
        corner: [Field(position), Field(position + 8), Field(position + 16)],
        extent: [Field(extent), Field(extent + 8), Field(extent + 16)],
        pitch: Field(position + 32),
        slice_rows: Field(position + 48),
        ..rows(Constant(0), Constant(0))
    }
}

/// A `cudaPitchedPtr` and a `cudaExtent`, both on the stack.
const SET_3D: Cuboid<Word> = Cuboid {
    start: Stacked(0),
    extent: [Stacked(32), Stacked(40), Stacked(48)],
    pitch: Stacked(8),
    slice_rows: Stacked(24),
    ..rows(Constant(0), Constant(0))
};

const SET_2D: Cuboid<Word> = rows(Argument(3), Argument(4));

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    allocate(&[
        "cudaMalloc", "cudaMallocAsync", "cudaMallocFromPoolAsync", "cuMemAlloc_v2", "cuMemAllocAsync", "cuMemAllocFromPoolAsync",
    ], 1).through(0).of(Pool::Device),
    allocate(&["cudaMallocPitch", "cuMemAllocPitch_v2"], 3).with(Further::Pitch(1)).through(0).of(Pool::Device),
    row(Role::Allocate, &["cudaMalloc3D"]).with(Further::Volume).through(0).of(Pool::Device),
    allocate(&["cudaMallocHost", "cudaHostAlloc", "cuMemAllocHost_v2", "cuMemHostAlloc"], 1).through(0).of(Pool::Pinned),
    allocate(&["cudaMallocManaged", "cuMemAllocManaged"], 1).through(0).of(Pool::Managed),
    free(&["cudaFree", "cudaFreeAsync", "cuMemFree_v2", "cuMemFreeAsync"]).of(Pool::Device),
    free(&["cudaFreeHost", "cuMemFreeHost"]).of(Pool::Pinned),
    copy(&[
        "cudaMemcpy", "cudaMemcpyAsync", "cudaMemset", "cudaMemsetAsync", "cudaMemcpyFromSymbol", "cudaMemcpyFromSymbolAsync",
        "cuMemcpy", "cuMemcpyAsync", "cuMemcpyDtoH_v2", "cuMemcpyDtoHAsync_v2", "cuMemcpyHtoD_v2", "cuMemcpyHtoDAsync_v2",
        "cuMemcpyDtoD_v2", "cuMemcpyDtoDAsync_v2", "cuMemsetD8_v2", "cuMemsetD8Async",
    ]).sized(2),
    copy(&["cuMemsetD16_v2", "cuMemsetD16Async"]).sized(2).in_units_of(2),
    copy(&["cuMemsetD32_v2", "cuMemsetD32Async"]).sized(2).in_units_of(4),
    copy(&["cuMemcpyAtoD_v2", "cuMemcpyAtoH_v2", "cuMemcpyAtoHAsync_v2"]).sized(3),
    copy(&[
        "cudaMemcpyPeer", "cudaMemcpyPeerAsync", "cuMemcpyPeer", "cuMemcpyPeerAsync", "cudaMemcpyFromArray",
        "cudaMemcpyFromArrayAsync",
    ]).sized(4),
    by_rows(&["cudaMemcpy2D", "cudaMemcpy2DAsync"], &rows(Argument(4), Argument(5))),
    by_rows(&["cudaMemcpy2DFromArray", "cudaMemcpy2DFromArrayAsync"], &rows(Argument(5), Stacked(0))),
    by_rows(&["cudaMemset2D", "cudaMemset2DAsync", "cuMemsetD2D8_v2", "cuMemsetD2D8Async"], &SET_2D),
    by_rows(&["cuMemsetD2D16_v2", "cuMemsetD2D16Async"], &SET_2D).in_units_of(2),
    by_rows(&["cuMemsetD2D32_v2", "cuMemsetD2D32Async"], &SET_2D).in_units_of(4),
    by_rows(&["cuMemcpy2D_v2", "cuMemcpy2DUnaligned_v2", "cuMemcpy2DAsync_v2"], &DRIVER_2D),
    by_rows(&["cuMemcpy3D_v2", "cuMemcpy3DAsync_v2", "cuMemcpy3DPeer", "cuMemcpy3DPeerAsync"], &DRIVER_3D),
    by_rows(&["cudaMemcpy3D", "cudaMemcpy3DAsync"], &runtime_3d(72, 128)),
    by_rows(&["cudaMemcpy3DPeer", "cudaMemcpy3DPeerAsync"], &runtime_3d(80, 144)),
    by_rows(&["cudaMemset3D", "cudaMemset3DAsync"], &SET_3D),
    row(Role::Register, &["cudaHostRegister", "cuMemHostRegister_v2"]).given(0).sized(1).of(Pool::Pinned),
    row(Role::Unregister, &["cudaHostUnregister", "cuMemHostUnregister"]).given(0).of(Pool::Pinned),
];
