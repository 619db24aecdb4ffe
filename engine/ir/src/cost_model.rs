//! The target queries that are available to IR passes. They are implemented from the target's legality tables.

use crate::{FunctionAttributes, Opcode, Type};
use bevy_ecs::component::Component;
use std::sync::Arc;

/// The target features of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetFeatures {
    pub bits: u64,
    /// The width of the registers in which vector arguments and results are passed.
    pub vector_argument_bits: u32,
}

/// The target of a module, with the options that select its processor.
pub trait TargetQuery: Sync {
    /// The features that `attributes` select, or `None` if the target rejects them.
    fn get_features(&self, attributes: &FunctionAttributes) -> Option<TargetFeatures>;

    /// The cost model of a processor with these [`TargetFeatures::bits`].
    fn create_cost_model(&self, feature_bits: u64) -> Arc<dyn CostModel>;
}

/// The costs and the registers of one processor.
pub trait CostModel: Send + Sync {
    /// The approximate cost of a pure operation with a result of type `ty`, in units of one register addition.
    fn get_operation_cost(&self, opcode: Opcode, ty: Type) -> u32;

    /// Whether one register holds a value of type `ty`.
    fn is_legal_type(&self, ty: Type) -> bool;

    /// The width of the widest vector register, or 0 if there is none.
    fn get_vector_register_bits(&self) -> u32;
}

/// The cost model of a function's processor. It is `None` if code generation will reject the function's features.
#[derive(Clone, Component, Default)]
pub struct TargetCosts(pub Option<Arc<dyn CostModel>>);
