//! Masked loads and stores, gathers and scatters. Unless the target has an instruction, each lane gets a conditional
//! branch.

use super::FunctionLowering;
use super::probability::Probability;
use ecsel_codegen::{MemOperand, Op, SdValue};
use ecsel_ir::{Access, Inst, Opcode, Predicate, Type};

impl FunctionLowering<'_> {
    pub(super) fn lower_masked_access(&mut self, inst: Inst, opcode: Opcode) -> SdValue {
        let is_load = matches!(opcode, Opcode::MaskedLoad | Opcode::Gather | Opcode::ExpandLoad);
        let [address_index, mask_index, data_index] = if is_load { [0, 1, 2] } else { [1, 2, 0] };
        let (mut address, segment) = self.get_pointer_operand(inst, address_index);
        let (mask, mut data) = (self.get_operand_value(inst, mask_index), self.get_operand_value(inst, data_index));
        let ty = self.type_of(data);
        let memory = MemOperand { segment, ..MemOperand::new(ty, Access::from(self.body.insts.payload(inst))) };
        if !ty.scalar_bits().is_multiple_of(8) {
            return self.report_unsupported(ty, format_args!("{} of {ty}", opcode.name()));
        }
        if matches!(opcode, Opcode::MaskedLoad | Opcode::MaskedStore)
            && let Some(result) = self.builder.target.lower_masked_access(
                &mut self.builder,
                memory,
                address,
                mask,
                (!is_load).then_some(data),
            )
        {
            return if is_load { self.select(mask, result, data) } else { result };
        }

        let (lane_bytes, is_packed) =
            (ty.scalar().bytes(), matches!(opcode, Opcode::ExpandLoad | Opcode::CompressStore));
        let is_scattered = matches!(opcode, Opcode::Gather | Opcode::Scatter);
        let memory = memory.piece(ty.scalar(), if is_scattered { 0 } else { lane_bytes.into() });
        let bits = self.bitcast(mask, Type::int(ty.lanes()));
        for lane in 0..ty.lanes() {
            let (access, next) = (self.new_block(), self.new_block());
            let bit = self.constant_with_bits_set(Type::int(ty.lanes()), lane..lane + 1);
            let bit = self.and(bits, bit);
            let is_active = self.compare_imm(Predicate::NE, bit, 0);
            let get_block_arguments = |data, address| -> Vec<SdValue> {
                is_load.then_some(data).into_iter().chain(is_packed.then_some(address)).collect()
            };
            self.build_branch_with_arguments(
                is_active,
                [(access, &[]), (next, &get_block_arguments(data, address))],
                Probability::EVEN,
            );
            self.begin_block(access);
            let lane_address = match () {
                () if is_scattered => self.extract_lane(address, lane),
                () if is_packed => address,
                () => self.offset_address(address, (lane * lane_bytes).into()),
            };
            if is_load {
                let value = self.load(memory, lane_address);
                data = self.insert_lane(data, lane, value);
            } else {
                let value = self.extract_lane(data, lane);
                self.store(memory, value, lane_address);
            }
            let after = self.binary_imm(Op::Add, lane_address, lane_bytes);
            self.build_jump(next, &get_block_arguments(data, after));
            self.begin_block(next);
            data = if is_load { self.build_phi(ty) } else { data };
            address = if is_packed { self.build_phi(Type::I64) } else { address };
        }
        data
    }
}
