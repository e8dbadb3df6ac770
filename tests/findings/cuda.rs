//! The CUDA hooks, on a stand-in library with the same entry points.

use anyhow::Result;
use serde_json::{Value, json};
use support::{Program, hunt, run};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/findings/cuda");

/// The JSON and the text report on a program whose `main` is `body`, which starts on line 2.
fn reports(body: &str) -> Result<(Value, String)> {
    let source = format!("#include \"runtime.h\"\nint main(void) {{ {body} }}\n");
    let script = format!(
        "cc -shared -fPIC -fno-builtin '{FOLDER}/driver.c' -o libcuda.so.1 && \
         cc -g -I'{FOLDER}' $SRC ./libcuda.so.1 -o app"
    );
    let recording = Program::build("app.c", &source, &script, vec!["./app".into()]).and_then(|program| {
        let recording = program.record(&["--verify"])?;
        assert_ne!(recording.run.status, 125, "{}", recording.run.stderr_text());
        Ok((recording.report()?, run(hunt().arg("report").arg(&recording.trace))?.stdout_text()))
    })?;
    Ok(recording)
}

/// Each finding's kind, offset and line in `main`, and its block's pool, routine and size.
fn findings(report: &Value) -> Value {
    let brief = |it: &Value| {
        let line = it["stack"].as_array().and_then(|stack| stack.iter().find(|frame| frame["function"] == "main"));
        let block = &it["block"];
        json!([
            it["kind"],
            it["offset"],
            line.map(|frame| &frame["line"]),
            block["pool"],
            block["allocator"],
            block["size"]
        ])
    };
    report["findings"].as_array().into_iter().flatten().map(brief).collect()
}

#[test]
fn correct_use_has_no_finding_and_says_what_is_unseen() -> Result<()> {
    let (report, _) = reports(
        "char *pinned, *managed, *device, *queued, *pageable = malloc(4096);
         cudaMallocHost(&pinned, 4096), cudaMallocManaged(&managed, 100, 1), cudaMalloc(&device, 4096);
         cuMemAllocAsync(&queued, 64, 0);
         for (int i = 0; i < 4096; i++) pinned[i] = managed[i % 100] = i;
         cudaMemcpy(pinned, device, 4096, 2), cudaMemcpy(pageable, device, 4096, 2);
         cuMemFreeAsync(queued, 0), cudaFree(device), cudaFree(managed), cudaFreeHost(pinned);",
    )?;
    assert_eq!(findings(&report), json!([]));
    assert_eq!(report["gaps"][0]["kind"], "device-writes");
    // Four of CUDA's, each once; a malloc of the driver's inside each; and the program's own.
    assert_eq!((&report["totals"]["allocations"], &report["totals"]["frees"]), (&json!(9), &json!(8)));
    Ok(())
}

#[test]
fn following_a_device_pointer_is_named_and_is_the_cause() -> Result<()> {
    let (report, text) =
        reports("char *rows; size_t pitch; cuMemAllocPitch_v2(&rows, &pitch, 100, 3, 4);\nreturn rows[2 * pitch];")?;
    assert_eq!(findings(&report), json!([["device-pointer", 1024, 3, "device", "cuMemAllocPitch", 1536]]));
    assert_eq!(report["crash"]["cause"], 0);
    assert!(text.contains("1536-byte block of device memory") && text.contains("is on the GPU"), "{text}");
    Ok(())
}

#[test]
fn a_loop_past_a_pinned_block_is_an_overflow_also_at_a_pages_end() -> Result<()> {
    let (report, _) =
        reports("int *staging; cudaMallocHost(&staging, 4096);\nfor (int i = 0; i <= 1024; i++) staging[i] = i;")?;
    assert_eq!(findings(&report), json!([["overflow", 4096, 3, "pinned", "cudaMallocHost", 4096]]));
    Ok(())
}

#[test]
fn a_copy_that_is_too_long_is_an_overflow_at_the_users_line() -> Result<()> {
    let (report, _) = reports(
        "char *pinned, *device, *pageable = malloc(100); cudaMallocHost(&pinned, 200), cudaMalloc(&device, 400);
         cudaMemcpy(pinned, device, 400, 2);
         cudaMemcpy(pageable, device, 104, 2);",
    )?;
    let wanted =
        json!([["overflow", 200, 3, "pinned", "cudaMallocHost", 200], ["overflow", 100, 4, "malloc", "malloc", 100]]);
    assert_eq!(findings(&report), wanted);
    Ok(())
}

#[test]
fn bad_frees_of_cudas_blocks_are_findings() -> Result<()> {
    let (report, _) = reports(
        "char *device; cudaMalloc(&device, 64);\ncudaFreeHost((char *)malloc(8));\ncudaFree(device);\ncudaFree(device);",
    )?;
    let wanted =
        json!([["mismatched-free", 0, 3, "malloc", "malloc", 8], ["double-free", 0, 5, "device", "cudaMalloc", 64]]);
    assert_eq!(findings(&report), wanted);
    Ok(())
}

#[test]
fn a_failed_allocation_has_its_errors_name() -> Result<()> {
    let (report, text) = reports(
        "char *device, *pinned = 0; cuMemAlloc_v2(&device, 1 << 30);\ncudaMallocHost(&pinned, 1 << 30);\n*pinned = 1;",
    )?;
    let errors: Vec<_> = report["failed_allocations"].as_array().into_iter().flatten().map(|it| &it["error"]).collect();
    assert_eq!(errors, ["CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation"]);
    assert!(
        text.contains("lead: cudaMallocHost of 1,073,741,824 bytes failed with cudaErrorMemoryAllocation"),
        "{text}"
    );
    assert!(
        text.contains("cuMemAlloc of 1,073,741,824 bytes failed with CUDA_ERROR_OUT_OF_MEMORY at app.c:2"),
        "{text}"
    );
    Ok(())
}

#[test]
fn an_address_that_a_graph_gives_out_again_may_be_freed_again() -> Result<()> {
    let (report, _) = reports(
        "char *node; cuMemAllocAsync(&node, 64, 0);
         for (int launch = 0; launch < 3; launch++) cuGraphLaunch(0, 0), cudaFree(node);
         cudaFree(node);",
    )?;
    assert_eq!(findings(&report), json!([["double-free", 0, 4, "device", "cuMemAllocAsync", 64]]));
    Ok(())
}

#[test]
fn every_shape_of_copy_is_held_to_its_destination() -> Result<()> {
    // Each fills 4,096 bytes, and `more` too many of its units.
    let calls = [
        "cuMemsetD32_v2(to, 0, 1024 + more)",
        "cuMemsetD16Async_ptsz(to, 0, 2048 + more, 0)",
        "cuMemcpyPeer_ptds(to, 0, 0, 0, 4096 + more)",
        "cudaMemcpy2D(to, 1024, 0, 8, 1024, 4 + more, 0)",
        "cuMemsetD2D32_v2(to, 1024, 0, 256 + more, 4)",
        "cuMemcpy2D_v2((size_t[16]){[8] = 1 + more, 2, 0, (size_t)to, 0, 1024, 1024, 3})",
        "cudaMemset3D((struct pitched){to, 512, 512, 4}, 0, (struct extent){512, 4, 2 + more})",
    ];
    for more in [0, 1] {
        let each = calls.map(|call| format!("\ncudaMalloc3D(&volume, extent), to = volume.start, {call};")).concat();
        let start =
            format!("struct pitched volume; struct extent extent = {{500, 4, 2}}; char *to; size_t more = {more};");
        let (report, _) = reports(&format!("{start} cuMemcpy2D_v2(0); {each}"))?;
        let overflow = |line| json!(["overflow", 4096, line, "device", "cudaMalloc3D", 4096]);
        assert_eq!(findings(&report), (3..3 + more * calls.len()).map(overflow).collect::<Value>());
    }
    Ok(())
}
