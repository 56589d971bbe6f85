rule report:
    input:
        wiring.report_inputs,
    output:
        report(str(wiring.folder / "report.html"), caption="captions/report.rst", category="Study"),
        report(str(wiring.folder / "results.csv"), caption="captions/results.rst", category="Study"),
        report(
            str(wiring.folder / "regression.csv"),
            caption="captions/regression.rst",
            category="Study",
        ),
    log:
        wiring.log("report"),
    conda:
        wiring.environment()
    resources:
        mem_mb=wiring.megabytes,
        runtime=wiring.minutes,
    params:
        worker=wiring.worker,
    shell:
        "{params.worker} report"
