//! Each core's segment, task and interrupt tables.

use alloc::boxed::Box;
use core::sync::atomic::Ordering::Relaxed;

use spin::Once;
use x86_64::VirtAddr;
use x86_64::instructions::segmentation::{CS, DS, ES, SS, Segment};
use x86_64::instructions::tables::{lidt, load_tss};
use x86_64::structures::DescriptorTablePointer;
use x86_64::structures::gdt::{Descriptor, GlobalDescriptorTable, SegmentSelector};
use x86_64::structures::idt::Entry;
use x86_64::structures::tss::TaskStateSegment;

use super::traps::{self, LEVEL_VECTORS, NON_MASKABLE, PAGE_FAULT, SAMPLE_VECTOR, STUB_BYTES};
use super::{MAX_CORES, core_id, cpu};

/// Room for the scheduler, the memory layer and a panic's report, in a debug build.
pub const CARRIER_STACK_BYTES: usize = 128 << 10;
const EXCEPTION_STACK_BYTES: usize = 32 << 10;
/// Interrupt stubs push six words.
const INTERRUPT_STACK_BYTES: usize = super::PAGE;

/// Every vector has a stack of its own kind: delivery onto a thread's stack could fault, and lose the interrupt.
#[derive(Clone, Copy)]
enum TrapStack {
    Interrupt,
    PageFault,
    DoubleFault,
    NonMaskable,
    OtherException,
}

impl TrapStack {
    const ALL: [Self; 5] =
        [Self::Interrupt, Self::PageFault, Self::DoubleFault, Self::NonMaskable, Self::OtherException];

    fn of(vector: usize) -> Self {
        match vector {
            NON_MASKABLE => Self::NonMaskable,
            8 => Self::DoubleFault,
            PAGE_FAULT => Self::PageFault,
            _ if vector < LEVEL_VECTORS.into() || vector == SAMPLE_VECTOR.into() => Self::OtherException,
            _ => Self::Interrupt,
        }
    }
}

struct Tables {
    gdt: GlobalDescriptorTable,
    code: SegmentSelector,
    data: SegmentSelector,
    task: SegmentSelector,
}

static TABLES: [Once<&'static Tables>; MAX_CORES] = [const { Once::new() }; MAX_CORES];
static IDT: Once<[Entry<()>; 256]> = Once::new();

/// Builds a core's tables. `new_stack` maps a guarded stack of so many bytes and returns its top.
pub fn prepare(core: usize, mut new_stack: impl FnMut(usize) -> usize) {
    cpu::CORES.of(core).stack.store(new_stack(CARRIER_STACK_BYTES), Relaxed);
    let mut tss = TaskStateSegment::new();
    for stack in TrapStack::ALL {
        let bytes = if matches!(stack, TrapStack::Interrupt) { INTERRUPT_STACK_BYTES } else { EXCEPTION_STACK_BYTES };
        tss.interrupt_stack_table[stack as usize] = VirtAddr::new(new_stack(bytes) as u64);
    }
    let mut gdt = GlobalDescriptorTable::new();
    let code = gdt.append(Descriptor::kernel_code_segment());
    let data = gdt.append(Descriptor::kernel_data_segment());
    let task = gdt.append(Descriptor::tss_segment(Box::leak(Box::new(tss))));
    TABLES[core].call_once(|| Box::leak(Box::new(Tables { gdt, code, data, task })));
}

/// Loads the tables that were prepared for this core.
pub fn load() {
    let tables = TABLES[core_id()].wait();
    tables.gdt.load();
    // SAFETY: the selectors are this table's, and all the tables live for ever.
    unsafe {
        CS::set_reg(tables.code);
        SS::set_reg(tables.data);
        DS::set_reg(tables.data);
        ES::set_reg(tables.data);
        load_tss(tables.task);
        let idt = IDT.call_once(|| core::array::from_fn(gate));
        lidt(&DescriptorTablePointer { base: VirtAddr::from_ptr(idt), limit: size_of_val(idt) as u16 - 1 });
    }
}

fn gate(vector: usize) -> Entry<()> {
    let stub = VirtAddr::new((traps::stubs().start + vector * STUB_BYTES) as u64);
    let mut entry = Entry::missing();
    // SAFETY: that is the vector's stub, and `prepare` gave every core the stack.
    unsafe { entry.set_handler_addr(stub).set_stack_index(TrapStack::of(vector) as u16) };
    entry
}
