! about: a Fortran stencil relaxes a grid of doubles; little but stores that do not compress
! build: gfortran -g -O2 $SRC -o app
! run: ./app
! needs: gfortran
program stencil
  implicit none
  integer, parameter :: n = 600
  real(8), allocatable :: now(:, :), next(:, :)
  integer :: i, j, step
  allocate(now(n, n), next(n, n))
  now = reshape([(sin(0.37d0 * i), i = 1, n * n)], [n, n])
  next = now
  do step = 1, 400
    do j = 2, n - 1
      do i = 2, n - 1
        next(i, j) = 0.2d0 * (now(i, j) + now(i - 1, j) + now(i + 1, j) + now(i, j - 1) + now(i, j + 1))
      end do
    end do
    now = next
  end do
  print '(f12.6)', sum(now)
end program
