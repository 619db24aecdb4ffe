//! Evaluates `llvm.objectsize`: the number of bytes from a pointer to the end of its object.
//!
//! The pointer is traced through `getelementptr`, `select` and `phi` to its underlying objects. The static form
//! enumerates the paths and takes the minimum or maximum. The dynamic form builds a parallel graph of selects and phis
//! that carries the start and the size of whichever object is chosen at run time.

use ahash::HashMap;
use ecsel_analysis::alias::is_interposable;
use ecsel_analysis::instructions::{get_call_attributes, get_call_flags, get_callee};
use ecsel_ir::*;
use smallvec::{SmallVec, smallvec};

/// The number of values that one query may visit. It also ends the enumeration of the paths around a cycle.
const MAX_VISITED_VALUES: usize = 512;

/// The size of an object in bytes is `scale` times the product of the unsigned `factors`.
struct ObjectSize {
    scale: u64,
    factors: SmallVec<[Value; 2]>,
}

/// How a pointer is defined.
enum Definition {
    Object(ObjectSize),
    /// `base + index * gep.scale + gep.offset`.
    Offset {
        base: Value,
        index: Option<Value>,
        gep: Gep,
    },
    /// A `select` or a `phi`, with its alternatives.
    Choice(Values),
}

struct Query<'a> {
    module: &'a Module,
    body: &'a mut Body,
    /// Whether a null pointer has size 0, as opposed to an unknown size.
    is_null_empty: bool,
}

/// Returns the value of the `llvm.objectsize` call `inst`, and inserts the instructions that compute it.
///
/// Unless `is_final`, it returns only an exact value, since inlining may still improve a bound.
pub(crate) fn lower_object_size(module: &Module, body: &mut Body, inst: Inst, is_final: bool) -> Option<Value> {
    let (pointer, ty) = (body.operand(inst, 0), body.insts.ty(inst));
    let [is_lower_bound, is_null_unknown, is_dynamic] = [1, 2, 3].map(|index| body.operand(inst, index) == Value::TRUE);
    let is_null_empty = !is_null_unknown && !ecsel_analysis::value_tracking::is_null_valid(module, body);
    let mut query = Query { module, body, is_null_empty };
    let bounds = query.compute_bounds(pointer).filter(|&(_, max)| max <= low_mask(ty.bits()));
    let size = match bounds {
        Some((min, max)) if min == max => min,
        _ if is_dynamic && let Some(size) = query.build_remaining_size(inst) => return Some(size),
        _ if !is_final => return None,
        _ if is_lower_bound => bounds.map_or(0, |(min, _)| min),
        _ => bounds.map_or(u64::MAX, |(_, max)| max),
    };
    Some(body.add_constant(ty, Constant::Scalar(size)))
}

impl Query<'_> {
    fn get_definition(&self, pointer: Value) -> Option<Definition> {
        let (module, body) = (self.module, &*self.body);
        let object = |scale, factors| Some(Definition::Object(ObjectSize { scale, factors }));
        let Some(inst) = pointer.as_inst() else {
            return match (pointer.as_global().map(|global| &module.globals[global]), body.constant(pointer, module)) {
                // The type of a declaration or of an interposable variable does not give the size of the definition.
                (Some(global), _) if !global.is_defined() || is_interposable(module, global) => None,
                (Some(global), _) => match global.kind {
                    GlobalKind::Variable { .. } => object(module.types.size(global.value_type), smallvec![]),
                    GlobalKind::Alias { aliasee } => Some(Definition::at_start_of(aliasee)),
                    _ => None,
                },
                (_, Some(Constant::Expr(Opcode::Gep, payload, operands))) => {
                    Some(Definition::Offset { base: operands[0], index: operands.get(1).copied(), gep: payload.into() })
                }
                (_, Some(Constant::Undef | Constant::Poison)) => object(0, smallvec![]),
                _ if pointer == Value::NULL && self.is_null_empty => object(0, smallvec![]),
                _ => None,
            };
        };
        let (payload, mut operands) = (body.insts.payload(inst), body.operand_values(inst));
        match body.insts.opcode(inst) {
            Opcode::Gep => {
                Some(Definition::Offset { base: operands.next()?, index: operands.next(), gep: payload.into() })
            }
            Opcode::ThreadLocalAddress => Some(Definition::at_start_of(operands.next()?)),
            Opcode::Alloca => object(module.types.size(Alloca::from(payload).element), operands.collect()),
            Opcode::Param => {
                let param = module.attributes(module.globals[body.function].attributes()).param(inst.index());
                param
                    .flags
                    .contains(ParamFlags::BYVAL)
                    .then(|| object(module.types.size(param.pointee), smallvec![]))?
            }
            Opcode::Call | Opcode::Invoke => self.get_call_definition(inst),
            _ => self.get_alternatives(pointer).map(Definition::Choice),
        }
    }

    fn get_call_definition(&self, call: Inst) -> Option<Definition> {
        let (module, body) = (self.module, &*self.body);
        let (lists, argument_count) = (get_call_attributes(module, body, call), body.argument_count(call));
        let is_returned =
            |&index: &usize| lists.iter().any(|list| list.param(index).flags.contains(ParamFlags::RETURNED));
        if let Some(index) = (0..argument_count).find(is_returned) {
            return Some(Definition::at_start_of(body.operand(call, index)));
        }
        let library_name = (get_callee(body, call).as_global())
            .filter(|&function| !module.globals[function].is_defined())
            .filter(|_| !get_call_flags(module, body, call).contains(FunctionFlags::NOBUILTIN))
            .map_or(&[][..], |function| module.name(function));
        let allocation_size = lists.iter().find_map(|list| list.function.alloc_size);
        let Some((size, count)) = allocation_size.or_else(|| get_library_size_arguments(library_name)) else {
            return self.get_string_function_definition(call, library_name);
        };
        let get_factor = |index: u32| {
            let factor = body.operand_values(call).take(argument_count).nth(index as usize)?;
            body.type_of(factor, module).is_int().then_some(factor)
        };
        let factors = [size].into_iter().chain(count).map(get_factor).collect::<Option<_>>()?;
        Some(Definition::Object(ObjectSize { scale: 1, factors }))
    }

    /// The definition of the result of `call`, if `name` is a function of `<string.h>` or its `_FORTIFY_SOURCE` variant.
    fn get_string_function_definition(&self, call: Inst, name: &[u8]) -> Option<Definition> {
        let name = name.strip_prefix(b"__").and_then(|name| name.strip_suffix(b"_chk")).unwrap_or(name);
        let get_argument = |index| self.body.operand_values(call).take(self.body.argument_count(call)).nth(index);
        let base = get_argument(0).filter(|&base| self.body.type_of(base, self.module).is_ptr())?;
        let create_string = |length: u64| Definition::Object(ObjectSize { scale: length + 1, factors: smallvec![] });
        Some(match name {
            b"memcpy" | b"memmove" | b"memset" | b"strcpy" | b"strncpy" | b"strcat" | b"strncat" => {
                Definition::at_start_of(base)
            }
            b"mempcpy" => {
                let size = get_argument(2).filter(|&size| self.body.type_of(size, self.module) == Type::I64)?;
                Definition::Offset { base, index: Some(size), gep: Gep { scale: 1, offset: 0 } }
            }
            b"stpcpy" => {
                let offset = self.get_string_length(get_argument(1)?)?.try_into().ok()?;
                Definition::Offset { base, index: None, gep: Gep { scale: 0, offset } }
            }
            b"strdup" => create_string(self.get_string_length(base)?),
            b"strndup" => {
                create_string(self.get_string_length(base)?.min(self.body.scalar(get_argument(1)?, self.module)?))
            }
            _ => return None,
        })
    }

    /// The `strlen` of `pointer`, if that is the address of a constant byte array.
    fn get_string_length(&self, pointer: Value) -> Option<u64> {
        let global = &self.module.globals[pointer.as_global()?];
        let GlobalKind::Variable { constant: true, initializer } = global.kind else { return None };
        if initializer == Value::NONE || is_interposable(self.module, global) {
            return None;
        }
        match self.body.constant(initializer, self.module)? {
            Constant::Zero => Some(0),
            Constant::Bytes(bytes) => bytes.iter().position(|&byte| byte == 0).map(|length| length as u64),
            _ => None,
        }
    }

    /// The values that a `select` or a `phi` chooses from.
    fn get_alternatives(&self, value: Value) -> Option<Values> {
        let inst = value.as_inst()?;
        match self.body.insts.opcode(inst) {
            Opcode::Select => Some(self.body.operand_values(inst).skip(1).collect()),
            Opcode::Phi => Some(self.body.incoming(inst).map(|(value, _)| value).collect()),
            _ => None,
        }
    }

    /// The minimum and maximum of an integer that is a constant, or a choice between constants.
    fn get_constant_bounds(&self, mut value: Value, mut is_signed: bool) -> Option<[i128; 2]> {
        if let Some(extension) = value.as_inst()
            && let opcode @ (Opcode::ZExt | Opcode::SExt) = self.body.insts.opcode(extension)
        {
            (value, is_signed) = (self.body.operand(extension, 0), opcode == Opcode::SExt);
        }
        let width = self.body.type_of(value, self.module).bits();
        let get_number = |value| {
            let bits = self.body.scalar(value, self.module)?;
            Some(if is_signed { i128::from(sign_extend(bits, width)) } else { bits.into() })
        };
        let alternatives = self.get_alternatives(value).unwrap_or_else(|| smallvec![value]);
        let numbers: SmallVec<[i128; 4]> = alternatives.into_iter().map(get_number).collect::<Option<_>>()?;
        Some([*numbers.iter().min()?, *numbers.iter().max()?])
    }

    /// The minimum and maximum remaining size over all paths, if every offset and size on them has constant bounds.
    fn compute_bounds(&self, pointer: Value) -> Option<(u64, u64)> {
        let mut paths: SmallVec<[_; 8]> = smallvec![(pointer, [0i128; 2])];
        let (mut min, mut max) = (i128::MAX, 0);
        for _ in 0..MAX_VISITED_VALUES {
            let Some((pointer, [min_offset, max_offset])) = paths.pop() else {
                return Some((min.try_into().ok()?, max.try_into().ok()?));
            };
            match self.get_definition(pointer)? {
                Definition::Choice(alternatives) => {
                    paths.extend(alternatives.into_iter().map(|pointer| (pointer, [min_offset, max_offset])))
                }
                Definition::Offset { base, index, gep } => {
                    let indices = index.map_or(Some([0; 2]), |index| self.get_constant_bounds(index, true))?;
                    let [low, high] = indices.map(|index| index * i128::from(gep.scale) + i128::from(gep.offset));
                    paths.push((base, [min_offset + low, max_offset + high]));
                }
                Definition::Object(ObjectSize { scale, factors }) => {
                    let [min_size, max_size] = factors.iter().try_fold([i128::from(scale); 2], |sizes, &factor| {
                        let bounds = self.get_constant_bounds(factor, false).filter(|bounds| bounds[0] >= 0)?;
                        Some([sizes[0].checked_mul(bounds[0])?, sizes[1].checked_mul(bounds[1])?])
                    })?;
                    // No byte is accessible from an address before the start of the object.
                    min = min.min(if min_offset < 0 { 0 } else { (min_size - max_offset).max(0) });
                    max = max.max(if max_offset < 0 { 0 } else { max_size - min_offset.max(0) });
                }
            }
        }
        None
    }

    /// The definitions that `pointer` depends on, each after its operands except around a cycle. `None` if one is unknown.
    fn collect_definitions(&self, pointer: Value) -> Option<Vec<(Value, Definition)>> {
        let (mut order, mut visited) = (Vec::new(), ahash::HashSet::default());
        let (mut stack, mut roots) = (Vec::new(), vec![pointer]);
        // The inputs of a phi start new searches, so every cycle is cut at a phi.
        while let Some(root) = roots.pop() {
            stack.push((root, None));
            while let Some((value, finished)) = stack.pop() {
                if let Some(definition) = finished {
                    order.push((value, definition));
                } else if visited.insert(value) {
                    let definition = self.get_definition(value).filter(|_| visited.len() <= MAX_VISITED_VALUES)?;
                    let operands = match &definition {
                        Definition::Object(_) => Values::new(),
                        Definition::Offset { base, .. } => smallvec![*base],
                        Definition::Choice(alternatives) => alternatives.clone(),
                    };
                    stack.push((value, Some(definition)));
                    if self.body.defined_by(value, Opcode::Phi).is_some() {
                        roots.extend(operands);
                    } else {
                        stack.extend(operands.into_iter().map(|operand| (operand, None)));
                    }
                }
            }
        }
        Some(order)
    }

    /// Inserts the instructions that compute the result of the call `inst` at run time.
    fn build_remaining_size(&mut self, inst: Inst) -> Option<Value> {
        let (pointer, ty) = (self.body.operand(inst, 0), self.body.insts.ty(inst));
        let definitions = self.collect_definitions(pointer).filter(|_| ty == Type::I64)?;
        let extent_types = [self.body.type_of(pointer, self.module), ty];
        // For each pointer, the start and the size of its object.
        let mut extents = HashMap::<Value, [Value; 2]>::default();
        for (value, definition) in &definitions {
            let extent = match (definition, value.as_inst()) {
                (Definition::Object(size), _) => [*value, self.build_object_size(*value, size)],
                (Definition::Offset { base, .. }, _) => extents[base],
                (Definition::Choice(_), Some(phi)) if self.body.insts.opcode(phi) == Opcode::Phi => {
                    extent_types.map(|ty| self.body.insert_phi(self.body.insts.block(phi), ty, &[]).into())
                }
                (Definition::Choice(alternatives), select) => [0, 1].map(|part| {
                    let select = select.expect("a choice is an instruction");
                    let [if_true, if_false] = [0, 1].map(|side| extents[&alternatives[side]][part]);
                    let operands = [self.body.operand(select, 0), if_true, if_false];
                    self.body.insert_before(select, Opcode::Select, extent_types[part], 0, &operands).into()
                }),
            };
            extents.insert(*value, extent);
        }
        for (value, _) in &definitions {
            let Some(phi) = self.body.defined_by(*value, Opcode::Phi) else { continue };
            for (part, new_phi) in extents[value].into_iter().filter_map(Value::as_inst).enumerate() {
                let incoming = self.body.incoming(phi);
                let operands: Values =
                    incoming.flat_map(|(input, block)| [extents[&input][part], Value::block(block)]).collect();
                self.body.set_operands(new_phi, &operands);
            }
        }
        let [start, size] = extents[&pointer];
        let mut insert = |opcode, operands: &[Value]| self.body.insert_before(inst, opcode, ty, 0, operands).into();
        let addresses = [pointer, start].map(|address| insert(Opcode::PtrToInt, &[address]));
        let offset = insert(Opcode::Sub, &addresses);
        Some(insert(Opcode::USubSat, &[size, offset]))
    }

    /// The size of `object` as an `i64`, computed before the instruction that allocates it.
    fn build_object_size(&mut self, object: Value, size: &ObjectSize) -> Value {
        let scale = self.body.add_constant(Type::I64, Constant::Scalar(size.scale));
        size.factors.iter().fold(scale, |product, &factor| {
            let allocation = object.as_inst().expect("only an instruction has size operands");
            let width = self.body.type_of(factor, self.module).bits();
            let mut insert =
                |opcode, operands: &[Value]| self.body.insert_before(allocation, opcode, Type::I64, 0, operands).into();
            let factor = match width {
                64 => factor,
                _ => insert(if width < 64 { Opcode::ZExt } else { Opcode::Trunc }, &[factor]),
            };
            insert(Opcode::Mul, &[factor, product])
        })
    }
}

impl Definition {
    fn at_start_of(base: Value) -> Self {
        Self::Offset { base, index: None, gep: Gep::default() }
    }
}

/// The `allocsize` arguments of the C library's allocation functions, which a header need not declare.
fn get_library_size_arguments(name: &[u8]) -> Option<(u32, Option<u32>)> {
    Some(match name {
        b"malloc" | b"valloc" => (0, None),
        b"calloc" => (0, Some(1)),
        b"realloc" | b"aligned_alloc" | b"memalign" => (1, None),
        b"reallocarray" => (1, Some(2)),
        _ => return None,
    })
}
