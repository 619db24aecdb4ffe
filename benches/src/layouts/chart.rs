//! The chart: a panel for each metric, with a marker for each storage on a logarithmic scale.

use crate::measure::{ALL, ALLOCATIONS, HEAP_PEAK, L1_MISSES, L2_MISSES, SECONDS, TABLE_BYTES};
use crate::{Arguments, Row};
use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use std::path::Path;

const COLORS: [RGBColor; 5] =
    [RGBColor(0, 114, 178), RGBColor(230, 159, 0), RGBColor(0, 158, 115), RGBColor(204, 121, 167), BLACK];
const FONT: (&str, i32) = ("sans-serif", 15);
const LEGEND_HEIGHT: u32 = 40;
const LINE_HEIGHT: usize = 20;
/// The height of a panel's title and axis, in pixels.
const FRAME_HEIGHT: usize = 80;

struct Panel {
    title: String,
    /// Each line's label, and its value for each storage.
    lines: Vec<(String, Vec<f64>)>,
}

impl Panel {
    /// Sums the rows, multiplied by `scale`, grouped by the label that `line` returns. Rows without a label are
    /// skipped.
    fn new(
        title: String,
        scale: f64,
        arguments: &Arguments,
        rows: &[Row],
        line: impl Fn(&Row) -> Option<&str>,
    ) -> Self {
        let mut lines = Vec::<(String, Vec<f64>)>::new();
        for (row, label) in rows.iter().filter(|row| row.value > 0.0).filter_map(|row| Some((row, line(row)?))) {
            let index = lines.iter().position(|(known, _)| known == label).unwrap_or_else(|| {
                lines.push((label.into(), vec![0.0; arguments.storages.len()]));
                lines.len() - 1
            });
            let storage = arguments.storages.iter().position(|storage| *storage == row.storage);
            lines[index].1[storage.expect("it is one of them")] += row.value * scale;
        }
        Self { title, lines }
    }

    fn draw(&self, area: &DrawingArea<SVGBackend, Shift>) -> Result<()> {
        let values = || self.lines.iter().flat_map(|(_, values)| values).copied().filter(|&value| value > 0.0);
        let (low, high) = (values().fold(f64::INFINITY, f64::min), values().fold(0.0, f64::max));
        let decades = 10f64.powf(low.log10().floor())..10f64.powf(high.log10().floor() + 1.0);
        let last = self.lines.len() as i32 - 1;
        let mut chart = ChartBuilder::on(area)
            .caption(&self.title, ("sans-serif", 17))
            .margin(8)
            .margin_right(28)
            .x_label_area_size(26)
            .y_label_area_size(92)
            .build_cartesian_2d(decades.log_scale(), -1..last + 1)?;
        let label =
            |line: &i32| self.lines.get((last - line) as usize).map(|(label, _)| label.clone()).unwrap_or_default();
        let mut mesh = chart.configure_mesh();
        mesh.label_style(FONT).light_line_style(WHITE.mix(0.0)).x_labels(6).y_labels(self.lines.len() + 2);
        mesh.y_label_formatter(&label).x_label_formatter(&|value| format!("{}", *value as f32)).draw()?;
        for (line, (_, values)) in (0..=last).rev().zip(&self.lines) {
            let dots = values.iter().enumerate().filter(|(_, value)| **value > 0.0);
            chart.draw_series(
                dots.map(|(storage, &value)| Circle::new((value, line), radius(storage), style(storage))),
            )?;
        }
        Ok(())
    }
}

/// The first storage is a dot and the others are rings of increasing radius, so that equal values stay visible.
fn radius(storage: usize) -> u32 {
    3 + 2 * storage as u32
}

fn style(storage: usize) -> ShapeStyle {
    ShapeStyle { color: COLORS[storage % COLORS.len()].into(), filled: storage == 0, stroke_width: 2 }
}

fn panels(arguments: &Arguments, rows: &[Row]) -> Vec<Panel> {
    let by_wave = |title: String, scale, measure, threads| {
        let is_selected = |row: &Row| row.measure == measure && row.of == ALL && row.threads == threads;
        Panel::new(title, scale, arguments, rows, |row| is_selected(row).then_some(&row.wave))
    };
    let (threads, usual) = (arguments.threads[0], get_default_wave_size(arguments));
    let by_part = |title: &str, scale, measure| {
        let is_selected =
            |row: &Row| row.measure == measure && row.of != ALL && row.threads == threads && row.wave == usual;
        Panel::new(format!("{title}, waves of {usual}"), scale, arguments, rows, |row| {
            is_selected(row).then_some(&row.of)
        })
    };
    let times = arguments
        .threads
        .iter()
        .map(|&threads| by_wave(format!("Milliseconds at -j{threads}, by wave size"), 1e3, SECONDS, threads));
    let others = [
        by_wave("Millions of L1 data misses, simulated".into(), 1e-6, L1_MISSES, 1),
        by_wave("Millions of L2 data misses, simulated".into(), 1e-6, L2_MISSES, 1),
        by_wave("Thousands of allocations".into(), 1e-3, ALLOCATIONS, threads),
        by_wave("Megabytes of heap at the peak".into(), 1e-6, HEAP_PEAK, threads),
        by_part("Milliseconds by pass", 1e3, SECONDS),
        by_part("Megabytes by table", 1e-6, TABLE_BYTES),
    ];
    times.chain(others).filter(|panel| !panel.lines.is_empty()).collect()
}

/// Returns ecsel's default wave size if it was measured, otherwise the first.
fn get_default_wave_size(arguments: &Arguments) -> &str {
    arguments.waves.iter().find(|wave| *wave == "2048").unwrap_or(&arguments.waves[0])
}

pub fn draw(path: &Path, arguments: &Arguments, rows: &[Row]) -> Result<()> {
    let panels = panels(arguments, rows);
    let height = |pair: &[Panel]| {
        (FRAME_HEIGHT + LINE_HEIGHT * pair.iter().map(|panel| panel.lines.len()).max().unwrap_or(0)) as u32
    };
    let area =
        SVGBackend::new(path, (920, LEGEND_HEIGHT + panels.chunks(2).map(height).sum::<u32>())).into_drawing_area();
    area.fill(&WHITE)?;
    let (legend, mut rest) = area.split_vertically(LEGEND_HEIGHT);
    for (storage, name) in arguments.storages.iter().enumerate() {
        let left = 110 + 130 * storage as i32;
        legend.draw(&Circle::new((left, 20), radius(storage), style(storage)))?;
        legend.draw_text(name, &("sans-serif", 17).into(), (left + 14, 14))?;
    }
    for pair in panels.chunks(2) {
        let (strip, below) = rest.split_vertically(height(pair));
        pair.iter().zip(strip.split_evenly((1, 2))).try_for_each(|(panel, area)| panel.draw(&area))?;
        rest = below;
    }
    Ok(area.present()?)
}
