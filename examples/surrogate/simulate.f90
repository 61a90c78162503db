! Swings two coupled pendulums, with the network that train.py wrote in place of their equations.
!
!   gfortran simulate.f90 $(pkg-config --libs weft) -o simulate && ./simulate surrogate.onnx
module weft
  use, intrinsic :: iso_c_binding
  implicit none
  integer(c_int32_t), parameter :: weft_float32 = 1

  ! An array x(4, n) has the shape (n, 4) here.
  type, bind(c) :: weft_array
    type(c_ptr) :: data
    integer(c_int32_t) :: type, rank
    integer(c_int64_t) :: shape(8)
  end type

  interface
    type(c_ptr) function weft_open(path, device) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*), device(*)
    end function
    integer(c_int) function weft_run(model, inputs, outputs) bind(c)
      import
      type(c_ptr), value :: model
      type(weft_array), intent(in) :: inputs(*), outputs(*)
    end function
    subroutine weft_close(model) bind(c)
      import
      type(c_ptr), value :: model
    end subroutine
    type(c_ptr) function weft_last_error() bind(c)
      import
    end function
    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  subroutine fail()
    use, intrinsic :: iso_fortran_env, only: error_unit
    character(kind=c_char), pointer :: message(:)
    call c_f_pointer(weft_last_error(), message, [strlen(weft_last_error())])
    write (error_unit, '(*(a))') message
    stop 1
  end subroutine
end module

program simulate
  use weft
  implicit none
  ! They are volatile because weft_run reaches them through pointers that the compiler cannot follow.
  real(c_float), target, volatile :: state(4) = [1, 0, 0, 0], rates(4)
  type(weft_array) :: inputs(1), outputs(1)
  type(c_ptr) :: model
  character(4096) :: path = "surrogate.onnx"
  integer :: step

  if (command_argument_count() > 0) call get_command_argument(1, path)
  model = weft_open(trim(path) // c_null_char, "cpu" // c_null_char)
  if (.not. c_associated(model)) call fail()
  inputs(1) = weft_array(c_loc(state), weft_float32, 2, [1, 4, 0, 0, 0, 0, 0, 0])
  outputs(1) = weft_array(c_loc(rates), weft_float32, 2, [1, 4, 0, 0, 0, 0, 0, 0])
  do step = 1, 5000
    if (weft_run(model, inputs, outputs) /= 0) call fail()
    state = state + 0.001 * rates
  end do
  call weft_close(model)
  print '(a, f7.4, a, f7.4)', "After 5 s, the angles are ", state(1), " and ", state(2)
end program
