//! The chart of compile time against run time.

use anyhow::Result;
use ecsel_benches::Flow;
use plotters::prelude::*;
use std::path::Path;

/// Draws a point for each program and flow: its compile time and its run time relative to LLVM's.
pub fn draw(path: &Path, points: &[(Flow, (f64, f64))]) -> Result<()> {
    let area = SVGBackend::new(path, (720, 420)).into_drawing_area();
    area.fill(&WHITE)?;
    let (low, high) = points.iter().fold((0.9f64, 1.1f64), |(low, high), &(_, (_, run))| (low.min(run), high.max(run)));
    let mut chart = ChartBuilder::on(&area)
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(56)
        .build_cartesian_2d((0.005..1.5).log_scale(), low - 0.1..high + 0.1)?;
    chart
        .configure_mesh()
        .x_desc("compile time on one core, over LLVM's")
        .y_desc("run time of the code, over LLVM's")
        .x_label_formatter(&|share| format!("{share}"))
        .label_style(("sans-serif", 16))
        .light_line_style(WHITE)
        .draw()?;
    let own = |flow| points.iter().filter(|point| point.0 == flow).map(|point| point.1).collect();
    let series: [(&str, RGBColor, Vec<_>); 4] = [
        ("-O0 beside llc -O0", RGBColor(0, 114, 178), own(Flow::Debug)),
        ("-O2 beside llc -O2", RGBColor(230, 159, 0), own(Flow::Opt)),
        ("-O3 beside opt -O2 and llc -O2", RGBColor(0, 158, 115), own(Flow::Raw)),
        ("LLVM", BLACK, vec![(1.0, 1.0)]),
    ];
    for (label, color, points) in series {
        let circles = points.into_iter().map(|point| Circle::new(point, 5, color.filled()));
        chart.draw_series(circles)?.label(label).legend(move |(x, y)| Circle::new((x + 8, y), 5, color.filled()));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperRight).label_font(("sans-serif", 16)).background_style(WHITE).draw()?;
    Ok(area.present()?)
}
