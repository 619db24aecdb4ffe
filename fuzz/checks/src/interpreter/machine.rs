//! Control flow, calls and exceptions.

use super::accesses::Pointer;
use super::attributes::{FrameHardening, Provenance, Restrictions};
use super::encoding::Byte;
use super::memory::{Memory, NULL_PAGE_SIZE};
use super::{Behaviour, Datum, Exception, Interpreter, Stop, pure, require};
use ecsel_ir::*;
use std::collections::HashMap;

/// The number of instructions after which a run is abandoned.
const MAX_STEP_COUNT: usize = 400_000;

/// The value of an operand or a result.
#[derive(Clone)]
pub(super) struct Operand {
    pub datum: Datum,
    pub provenance: Provenance,
}

impl From<Datum> for Operand {
    fn from(datum: Datum) -> Self {
        Self { datum, provenance: Provenance::UNKNOWN }
    }
}

impl Operand {
    /// The value of an address, a size or a condition, for which poison is undefined behaviour.
    pub fn get_word(&self) -> Result<u64, Stop> {
        self.datum.word().ok_or(Stop::Undefined("an address, size or condition is poison"))
    }
}

pub(super) struct Machine<'a> {
    pub module: &'a Module,
    bodies: &'a [&'a Body],
    pub memory: Memory,
    pub restrictions: Restrictions,
    external_calls: Vec<Vec<Datum>>,
    /// The type info of each thrown exception. The index serves as the address of the exception object.
    thrown_types: Vec<u64>,
    frame_hardening: HashMap<Type, FrameHardening>,
    step_count: usize,
    is_nondeterministic: bool,
}

/// One call of a function with a body.
struct Frame<'a> {
    body: &'a Body,
    attributes: &'a AttributeList,
    values: Vec<Operand>,
    /// The exception that is being delivered to a landing pad.
    exception: Exception,
}

/// The control transfer after an instruction.
enum Next {
    Continue(Operand),
    Jump(Block),
    Return(Operand),
}

/// Whether `alloca` is dead until a `lifetime.start`.
fn has_lifetime_start(body: &Body, alloca: Inst) -> bool {
    body.insts
        .ids()
        .any(|inst| body.insts.opcode(inst) == Opcode::LifetimeStart && body.operand(inst, 0) == alloca.into())
}

impl<'a> Machine<'a> {
    pub fn new(Interpreter { module, bodies, undef_seed }: Interpreter<'a>) -> Self {
        let memory = Memory::new(module, undef_seed);
        let (restrictions, external_calls, thrown_types, frame_hardening) = Default::default();
        Self {
            module,
            bodies,
            memory,
            restrictions,
            external_calls,
            thrown_types,
            frame_hardening,
            step_count: 0,
            is_nondeterministic: false,
        }
    }

    pub fn run(mut self, body: &Body, arguments: &[Datum]) -> Result<Behaviour, Stop> {
        let result = self.call_body(body, arguments.iter().cloned().map(Operand::from).collect())?.datum;
        let variables = self.memory.collect_visible_bytes(self.module);
        Ok(Behaviour {
            result,
            variables,
            calls: self.external_calls,
            frame_hardening: self.frame_hardening,
            is_nondeterministic: self.is_nondeterministic,
        })
    }

    fn evaluate(&self, frame: &Frame, value: Value) -> Operand {
        if let Some(inst) = value.as_inst() {
            return frame.values[inst.index()].clone();
        }
        let datum = self.memory.evaluate_constant(self.module, frame.body.pools(self.module), value);
        Operand { datum, provenance: Provenance::NONE }
    }

    fn call_body(&mut self, body: &Body, arguments: Vec<Operand>) -> Result<Operand, Stop> {
        let object_count = self.memory.objects.len();
        let result = self.execute_blocks(body, arguments);
        self.memory.free_from(object_count);
        result
    }

    fn allocate(&mut self, size: u64, align: Align) -> Operand {
        Operand { datum: self.memory.allocate(size, align).into(), provenance: Provenance::NONE }
    }

    fn execute_blocks(&mut self, body: &Body, mut values: Vec<Operand>) -> Result<Operand, Stop> {
        let (types, attributes) =
            (&self.module.types, self.module.attributes(self.module.globals[body.function].attributes()));
        for (value, param) in
            values.iter_mut().zip(&attributes.params).filter(|(_, param)| param.flags.contains(ParamFlags::BYVAL))
        {
            let size = types.size(param.pointee);
            let copy = self.allocate(size, param.align.unwrap_or_else(|| types.align(param.pointee)));
            self.copy(Pointer(&copy, Align::default()), Pointer(value, Align::default()), size)?;
            *value = copy;
        }
        values.resize(body.insts.len(), Datum::Poison.into());
        let mut frame = Frame { body, attributes, values, exception: Exception::default() };
        let (mut predecessor, mut block) = (Block::NONE, body.entry());
        loop {
            // While a pass edits the graph, the last entry for a predecessor is the valid one.
            let get_input = |phi| body.incoming(phi).filter(|edge| edge.1 == predecessor).last();
            let inputs = body.phis(block).map(|phi| (phi, get_input(phi).expect("a phi has an input for each edge").0));
            for (phi, input) in Vec::from_iter(inputs.map(|(phi, input)| (phi, self.evaluate(&frame, input)))) {
                frame.values[phi.index()] = input;
            }
            predecessor = block;
            for inst in body.block_insts(predecessor).filter(|&inst| body.insts.opcode(inst) != Opcode::Phi) {
                self.step_count += 1;
                match self.execute(&mut frame, inst)? {
                    _ if self.step_count > MAX_STEP_COUNT => return Err(Stop::StepLimit),
                    Next::Continue(result) => frame.values[inst.index()] = result,
                    Next::Jump(target) => block = target,
                    Next::Return(result) => return Ok(result),
                }
            }
        }
    }

    fn execute(&mut self, frame: &mut Frame, inst: Inst) -> Result<Next, Stop> {
        let body = frame.body;
        let mut operands = Vec::from_iter(body.operand_values(inst).map(|value| self.evaluate(frame, value)));
        let jump = |index| Next::Jump(body.operand(inst, index).as_block().expect("the operand is a successor"));
        Ok(match body.insts.opcode(inst) {
            Opcode::Ret => Next::Return(operands.pop().unwrap_or_else(|| Datum::Poison.into())),
            Opcode::Unreachable => return Err(Stop::Undefined("unreachable is executed")),
            Opcode::Br => jump(0),
            Opcode::CondBr => jump(2 - operands[0].get_word()? as usize),
            Opcode::Switch => {
                require(operands[0].datum != Datum::Poison, "the operand of a switch is poison")?;
                let case = (2..operands.len()).step_by(2).find(|&case| operands[case].datum == operands[0].datum);
                jump(case.map_or(1, |case| case + 1))
            }
            Opcode::Call => Next::Continue(self.execute_call(body, inst, operands)?),
            Opcode::Invoke => match self.execute_call(body, inst, operands) {
                Err(Stop::Thrown(exception)) => {
                    frame.exception = exception;
                    jump(body.argument_count(inst) + 2)
                }
                result => {
                    frame.values[inst.index()] = result?;
                    jump(body.argument_count(inst) + 1)
                }
            },
            Opcode::Resume => {
                let object = Operand::from(operands[0].datum.member(0)).get_word()?;
                return Err(Stop::Thrown(Exception { object, type_info: self.thrown_types[object as usize] }));
            }
            Opcode::Alloca => {
                let Alloca { element, align } = body.insts.payload(inst).into();
                let address = self.allocate(self.module.types.size(element) * operands[0].get_word()?, align);
                let hardening = FrameHardening::new(&frame.attributes.function);
                self.frame_hardening.entry(element).and_modify(|old| *old = old.meet(hardening)).or_insert(hardening);
                self.memory.set_live(address.get_word()?, !has_lifetime_start(body, inst))?;
                Next::Continue(address)
            }
            opcode => {
                let provenance = match (opcode, operands.first().and_then(|operand| operand.datum.word())) {
                    (Opcode::Gep, _) => operands[0].provenance,
                    (Opcode::Select, Some(condition)) => operands[2 - condition as usize].provenance,
                    _ => Provenance::UNKNOWN,
                };
                Next::Continue(Operand { datum: self.compute_result(frame, inst, operands)?, provenance })
            }
        })
    }

    /// Executes an instruction that is neither a call nor a terminator. Without a result it returns poison.
    fn compute_result(&mut self, frame: &Frame, inst: Inst, operands: Vec<Operand>) -> Result<Datum, Stop> {
        let (module, body) = (self.module, frame.body);
        let row @ InstRow { opcode, ty, payload, flags, .. } = body.insts.row(inst);
        let get_type = |index| body.type_of(body.operand(inst, index), module);
        let get_pointer = |index: usize| Pointer(&operands[index], Access::from(payload).align);
        match opcode {
            Opcode::LifetimeStart | Opcode::LifetimeEnd => {
                self.memory.set_live(operands[0].get_word()?, opcode == Opcode::LifetimeStart)?
            }
            Opcode::Store => self.store(get_type(0), &operands[0], get_pointer(1), body.access_metadata.get(inst))?,
            Opcode::MemCpy | Opcode::MemMove | Opcode::MemSet => {
                self.execute_transfer(opcode, payload.into(), &operands)?
            }
            Opcode::StackSave => return Ok((self.memory.objects.len() as u64).into()),
            Opcode::StackRestore => self.memory.free_from(operands[0].get_word()? as usize),
            Opcode::Assume => require(operands[0].get_word()? == 1, "an assumption is false")?,
            Opcode::Load => return self.load(ty, get_pointer(0), body.access_metadata.get(inst)),
            Opcode::AtomicRmw | Opcode::CmpXchg => return self.execute_atomic(get_type(1), payload.into(), &operands),
            Opcode::ObjectSize => return Ok(self.get_remaining_size(&operands)?.into()),
            // The type id is the address of the type info plus one, so that the id of a catch-all is not zero.
            Opcode::TypeIdFor => return Ok((operands[0].get_word()? + 1).into()),
            Opcode::LandingPad => {
                let Exception { object, type_info } = frame.exception;
                let mut clauses = operands.iter().filter_map(|clause| clause.datum.word());
                return match clauses.find(|&clause| clause == 0 || clause == type_info) {
                    None if payload == 0 => Err(Stop::Thrown(frame.exception)),
                    clause => Ok(Datum::Members(vec![object.into(), clause.map_or(0, |clause| clause + 1).into()])),
                };
            }
            Opcode::Freeze if operands[0].datum.has_poison() => {
                self.is_nondeterministic = true;
                return Ok(self.memory.decode(
                    &module.types,
                    ty,
                    &vec![Byte::Undef; module.types.store_size(ty) as usize],
                ));
            }
            Opcode::Freeze => return Ok(operands[0].datum.clone()),
            _ => {
                let types = Vec::from_iter((0..operands.len()).map(get_type));
                let data = Vec::from_iter(operands.into_iter().map(|operand| operand.datum));
                let result = pure::compute(&module.types, row, &types, &data)?;
                let is_checked = opcode == Opcode::Gep && flags.contains(Flags::INBOUNDS);
                let addresses = data[0].word().zip(result.word()).filter(|_| is_checked);
                if addresses.is_none_or(|(base, address)| self.is_in_bounds(frame, base, address)) {
                    return Ok(result);
                }
            }
        }
        Ok(Datum::Poison)
    }

    /// Whether `getelementptr inbounds` may go from `base` to `address`.
    fn is_in_bounds(&self, frame: &Frame, base: u64, address: u64) -> bool {
        let is_null_valid = frame.attributes.function.flags.contains(FunctionFlags::NULL_POINTER_IS_VALID);
        base == address
            || is_null_valid && base.max(address) < NULL_PAGE_SIZE
            || self.memory.find_object(base).is_some_and(|object| self.memory.find_object(address) == Some(object))
    }

    /// The exact value of `llvm.objectsize`, or its "unknown" for a variable that another module defines.
    fn get_remaining_size(&self, operands: &[Operand]) -> Result<u64, Stop> {
        let (address, is_lower_bound) = (operands[0].get_word()?, operands[1].get_word()? == 1);
        let is_defined = |&object: &usize| {
            object >= self.module.globals.len() || self.module.globals[Global::new(object)].is_defined()
        };
        Ok(match self.memory.find_object(address).filter(is_defined) {
            Some(object) => self.memory.objects[object].addresses.end - address,
            None if is_lower_bound => 0,
            None => u64::MAX,
        })
    }

    fn execute_call(&mut self, body: &Body, call: Inst, mut operands: Vec<Operand>) -> Result<Operand, Stop> {
        let (module, argument_count) = (self.module, body.argument_count(call));
        let callee = self.memory.find_object(operands[argument_count].get_word()?);
        let callee = callee.filter(|&object| object < module.globals.len()).map(Global::new);
        let callee = callee.ok_or(Stop::Undefined("the callee is not a function"))?;
        operands.truncate(argument_count);
        let lists = [Call::from(body.insts.payload(call)).attributes, module.globals[callee].attributes()];
        self.call_with_attributes(lists.map(|list| module.attributes(list)), operands, |machine, arguments| {
            match machine.bodies.iter().find(|body| body.function == callee) {
                Some(body) => machine.call_body(body, arguments),
                None => {
                    machine.call_declaration(callee, arguments.into_iter().map(|argument| argument.datum).collect())
                }
            }
        })
    }

    fn call_declaration(&mut self, function: Global, arguments: Vec<Datum>) -> Result<Operand, Stop> {
        require(!arguments.iter().any(Datum::has_poison), "poison is passed to an external function")?;
        match self.module.name(function) {
            b"__cxa_allocate_exception" | b"__cxa_begin_catch" | b"__cxa_end_catch" => Ok(Datum::from(0).into()),
            b"__cxa_throw" => {
                let (object, type_info) = (self.thrown_types.len() as u64, arguments[1].word().unwrap_or_default());
                self.thrown_types.push(type_info);
                Err(Stop::Thrown(Exception { object, type_info }))
            }
            _ => {
                self.external_calls.push(arguments);
                Ok(Datum::Poison.into())
            }
        }
    }
}
