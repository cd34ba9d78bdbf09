; What each object file holds in place of Numba's run-time library.

; The header of an allocation, as Numba lays it out: references, two unused fields, data and size.
%header = type { i64, ptr, ptr, ptr, i64 }

@"riskbound.ndarray" = external global i8
@"riskbound.raise" = external global i8
@"riskbound.gil_taken" = external global i64

declare noalias ptr @PyMem_RawMalloc(i64)
declare void @PyMem_RawFree(ptr)
declare ptr @PyCapsule_New(ptr, ptr, ptr)
declare ptr @PyCapsule_GetPointer(ptr, ptr)
declare ptr @PyBytes_FromStringAndSize(ptr, i64)
declare ptr @PyObject_CallFunctionObjArgs(ptr, ...)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare ptr @"riskbound.PyArray_New"(ptr, i32, ptr, i32, ptr, ptr, i32, i32, ptr)
declare i32 @"riskbound.PyArray_SetBaseObject"(ptr, ptr)

define ptr @release_gil() {
  %thread = call ptr @PyEval_SaveThread()
  store atomic i64 0, ptr @"riskbound.gil_taken" release, align 8
  ret ptr %thread
}

; A thread that finds the GIL taken sleeps, and waking it costs both threads more than the Python
; between two compiled calls does. So it first spins, for about 0.1 ms at most, while another has
; left compiled code and not come back. The flag is only a hint: the GIL is still the lock.
define void @acquire_gil(ptr %thread) noinline {
start:
  br label %look
look:
  %looks = phi i64 [0, %start], [%next, %wait]
  %seen = load atomic i64, ptr @"riskbound.gil_taken" monotonic, align 8
  %is_free = icmp eq i64 %seen, 0
  br i1 %is_free, label %claim, label %wait
claim:
  %before = atomicrmw xchg ptr @"riskbound.gil_taken", i64 1 acquire
  %is_ours = icmp eq i64 %before, 0
  br i1 %is_ours, label %done, label %wait
wait:
  %next = add i64 %looks, 1
  %is_over = icmp eq i64 %next, 400000
  br i1 %is_over, label %done, label %look
done:
  call void @PyEval_RestoreThread(ptr %thread)
  ret void
}

; The data follows the header, on the next cache line.
define noalias ptr @NRT_MemInfo_alloc_aligned(i64 %size, i32 %alignment) noinline {
  %total = add i64 %size, 104
  %header = call ptr @PyMem_RawMalloc(i64 %total)
  %failed = icmp eq ptr %header, null
  br i1 %failed, label %done, label %fill
fill:
  %start = ptrtoint ptr %header to i64
  %beyond = add i64 %start, 103
  %aligned = and i64 %beyond, -64
  %data = inttoptr i64 %aligned to ptr
  %data.field = getelementptr %header, ptr %header, i32 0, i32 3
  store ptr %data, ptr %data.field
  store i64 1, ptr %header
  br label %done
done:
  ret ptr %header
}

define void @NRT_MemInfo_call_dtor(ptr %header) {
  call void @PyMem_RawFree(ptr %header)
  ret void
}

define void @release(ptr %capsule) {
  %header = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr null)
  %references = atomicrmw sub ptr %header, i64 1 acq_rel
  %was_last = icmp eq i64 %references, 1
  %unused = select i1 %was_last, ptr %header, ptr null
  call void @PyMem_RawFree(ptr %unused)
  ret void
}

; A writable NumPy array, which takes over the reference. With no header, it is part of an argument.
define ptr @box_array(i32 %ndim, i32 %type, ptr %shape, ptr %strides, ptr %data, ptr %header,
                      ptr %arguments) noinline {
  %array = call ptr @"riskbound.PyArray_New"(ptr @"riskbound.ndarray", i32 %ndim, ptr %shape,
      i32 %type, ptr %strides, ptr %data, i32 0, i32 1024, ptr null)
  %failed = icmp eq ptr %array, null
  br i1 %failed, label %done, label %choose
choose:
  %is_borrowed = icmp eq ptr %header, null
  br i1 %is_borrowed, label %borrowed, label %owned
borrowed:
  call void @Py_IncRef(ptr %arguments)
  br label %attach
owned:
  %capsule = call ptr @PyCapsule_New(ptr %header, ptr null, ptr @release)
  br label %attach
attach:
  %owner = phi ptr [%arguments, %borrowed], [%capsule, %owned]
  call i32 @"riskbound.PyArray_SetBaseObject"(ptr %array, ptr %owner)
  br label %done
done:
  ret ptr %array
}

; Numba describes an exception by a pickle and its length.
define ptr @raise_pickled(ptr %exception) noinline {
  %fields = load { ptr, i32 }, ptr %exception
  %pickle = extractvalue { ptr, i32 } %fields, 0
  %length = extractvalue { ptr, i32 } %fields, 1
  %size = zext i32 %length to i64
  %bytes = call ptr @PyBytes_FromStringAndSize(ptr %pickle, i64 %size)
  call ptr (ptr, ...) @PyObject_CallFunctionObjArgs(ptr @"riskbound.raise", ptr %bytes, ptr null)
  call void @Py_DecRef(ptr %bytes)
  ret ptr null
}

; The strides of a C-contiguous array in a new shape. Numba also sends transposes, which get 0.
define i32 @numba_attempt_nocopy_reshape(i64 %old_ndim, ptr %old_shape, ptr %old_strides,
                                         i64 %ndim, ptr %shape, ptr %strides, i64 %item, i32 %order) {
start:
  %last = sub i64 %old_ndim, 1
  %last.length.at = getelementptr i64, ptr %old_shape, i64 %last
  %last.stride.at = getelementptr i64, ptr %old_strides, i64 %last
  %last.length = load i64, ptr %last.length.at
  %last.stride = load i64, ptr %last.stride.at
  %is_short = icmp sle i64 %last.length, 1
  %is_dense = icmp eq i64 %last.stride, %item
  %is_c = or i1 %is_short, %is_dense
  br label %test
test:
  %remaining = phi i64 [%ndim, %start], [%axis, %fill]
  %stride = phi i64 [%item, %start], [%next, %fill]
  %is_done = icmp eq i64 %remaining, 0
  br i1 %is_done, label %done, label %fill
fill:
  %axis = sub i64 %remaining, 1
  %stride.at = getelementptr i64, ptr %strides, i64 %axis
  %length.at = getelementptr i64, ptr %shape, i64 %axis
  store i64 %stride, ptr %stride.at
  %length = load i64, ptr %length.at
  %next = mul i64 %stride, %length
  br label %test
done:
  %result = zext i1 %is_c to i32
  ret i32 %result
}
