//! Answers the optimiser's queries about the target.

use crate::job::Job;
use ecsel_ir::{Body, CostModel, FunctionAttributes, TargetCosts, TargetFeatures, TargetQuery};
use ecsel_target::Legality;
use std::sync::Arc;

impl TargetQuery for Job {
    fn get_features(&self, attributes: &FunctionAttributes) -> Option<TargetFeatures> {
        let (cpu, feature_changes) = self.options.select_processor(attributes);
        let bits = self.target.parse_features(cpu, feature_changes).ok()?;
        Some(TargetFeatures { bits, vector_argument_bits: self.target.get_vector_argument_bits(bits) })
    }

    fn create_cost_model(&self, feature_bits: u64) -> Arc<dyn CostModel> {
        let mut legality = Legality::default();
        self.target.initialize_legality(feature_bits, &mut legality);
        Arc::new(legality)
    }
}

/// The cost models that a worker has created for one module.
#[derive(Default)]
pub(crate) struct CostModelCache {
    /// By the address of a function's attributes, which the module keeps alive.
    by_attributes: ahash::HashMap<usize, TargetCosts>,
    by_features: ahash::HashMap<u64, Arc<dyn CostModel>>,
}

/// Sets `costs` to the cost model of the function's processor.
pub(crate) fn select_cost_model(job: &Job, body: &Body, costs: &mut TargetCosts, cache: &mut CostModelCache) {
    let attributes = &job.module.attributes(job.module.globals[body.function].attributes()).function;
    let create_costs = || {
        TargetCosts(job.get_features(attributes).map(|TargetFeatures { bits, .. }| {
            cache.by_features.entry(bits).or_insert_with(|| job.create_cost_model(bits)).clone()
        }))
    };
    costs.clone_from(cache.by_attributes.entry(Arc::as_ptr(attributes).addr()).or_insert_with(create_costs));
}
