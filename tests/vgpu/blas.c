// The rocBLAS calls that MIOpen makes. Matrices are column-major, and sums are kept in double.
#include <stdlib.h>
#include <string.h>

#include "bfloat16.h"
#include "runtime.h"
#include "subnormals.h"

enum status { OK = 0, NOT_IMPLEMENTED = 2, INVALID_POINTER = 3, INVALID_SIZE = 4, INTERNAL_ERROR = 6 };
enum type { F16 = 150, F32 = 151, F64 = 152, I8 = 160, I32 = 162, BF16 = 168 };
enum { NO_TRANSPOSE = 111 };
enum { FP16_ALT_IMPL = 4 }; // a flag
enum { TILE_ROWS = 8, TILE_COLUMNS = 4 };

typedef double four_doubles __attribute__((vector_size(32), aligned(8)));

struct handle {
  hipStream_t stream;
  int atomics_mode;
  bool has_run;
};

struct matrix {
  void *data;
  enum type type;
  int64_t rows, columns;
  int64_t row_step, column_step, batch_step;
};

// d = alpha * a * b + beta * c
struct gemm {
  struct work work;
  struct matrix a, b, c, d;
  double alpha, beta;
  int batches;
  unsigned flags;
};

static size_t size_of(enum type type) {
  switch (type) {
  case I8: return 1;
  case F16:
  case BF16: return 2;
  case F32:
  case I32: return 4;
  case F64: return 8;
  }
  return 0;
}

static inline double load(const void *data, enum type type, int64_t i) {
  switch (type) {
  case F16: return (float)((const _Float16 *)data)[i] + 0.0f; // through float, which the CPU converts to
  case F64: return ((const double *)data)[i];
  case I8: return ((const int8_t *)data)[i];
  case I32: return ((const int32_t *)data)[i];
  case BF16: return widen_bfloat16(((const uint16_t *)data)[i]);
  default: return ((const float *)data)[i];
  }
}

static void store(void *data, enum type type, int64_t i, double value) {
  switch (type) {
  case F16: ((_Float16 *)data)[i] = (float)value; break;
  case F64: ((double *)data)[i] = value; break;
  case I8: ((int8_t *)data)[i] = (int64_t)value; break;
  case I32: ((int32_t *)data)[i] = (int64_t)value; break;
  case BF16: ((uint16_t *)data)[i] = round_to_bfloat16(value); break;
  default: ((float *)data)[i] = value;
  }
}

static int64_t offset(const struct matrix *m, int batch, int64_t row, int64_t column) {
  return batch * m->batch_step + row * m->row_step + column * m->column_step;
}

static struct matrix transposed(struct matrix m) {
  return (struct matrix){m.data, m.type, m.columns, m.rows, m.column_step, m.row_step, m.batch_step};
}

// An element of a factor, as the matrix instruction takes it. On gfx90a, rocBLAS's alternate implementation keeps small
// float16 numbers by truncating all of them to bfloat16.
static double as_multiplied(double value, enum type type, unsigned flags) {
  if ((type != F16 && type != BF16) || !flushes_subnormals()) return value;
  if (type == F16 && flags & FP16_ALT_IMPL) return widen_bfloat16((union float_bits){value}.bits >> 16);
  return flushed(value, type == F16 ? SMALLEST_NORMAL_HALF : FLT_MIN);
}

// Copies `height` rows into panel[column][row], with zeros below the matrix.
static void pack(double *panel, const struct matrix *m, int batch, int64_t first_row, int height, unsigned flags) {
  for (int64_t column = 0; column < m->columns; column++)
    for (int64_t row = first_row; row < first_row + height; row++) {
      double value = row < m->rows ? load(m->data, m->type, offset(m, batch, row, column)) : 0;
      *panel++ = as_multiplied(value, m->type, flags);
    }
}

static void multiply_tile(const struct gemm *g, int batch, int64_t row, int64_t column, const double *a,
                          const double *b) {
  four_doubles sums[TILE_COLUMNS][2] = {0};
  for (int64_t k = 0; k < g->a.columns; k++) {
    const four_doubles *rows = (const four_doubles *)&a[k * TILE_ROWS];
#pragma GCC unroll 4
    for (int j = 0; j < TILE_COLUMNS; j++) {
      sums[j][0] += rows[0] * b[k * TILE_COLUMNS + j];
      sums[j][1] += rows[1] * b[k * TILE_COLUMNS + j];
    }
  }
  double tile[TILE_COLUMNS][TILE_ROWS];
  memcpy(tile, sums, sizeof tile);
  for (int j = 0; j < TILE_COLUMNS && column + j < g->d.columns; j++)
    for (int i = 0; i < TILE_ROWS && row + i < g->d.rows; i++) {
      double value = g->alpha * tile[j][i];
      if (g->beta) value += g->beta * load(g->c.data, g->c.type, offset(&g->c, batch, row + i, column + j));
      store(g->d.data, g->d.type, offset(&g->d, batch, row + i, column + j), value);
    }
}

static void run_gemm(const struct work *work) {
  const struct gemm *g = (const struct gemm *)work;
  count_time_of_launch(BLAS);
  if (vgpu_settings.skip_kernels) return;
  struct matrix b_transposed = transposed(g->b);
  int64_t depth = g->a.columns;
  double *a = malloc(TILE_ROWS * depth * sizeof *a);
  double *b = malloc((g->d.columns + TILE_COLUMNS) * depth * sizeof *b);
  for (int batch = 0; batch < g->batches; batch++) {
    for (int64_t column = 0; column < g->d.columns; column += TILE_COLUMNS)
      pack(b + column * depth, &b_transposed, batch, column, TILE_COLUMNS, g->flags);
    for (int64_t row = 0; row < g->d.rows; row += TILE_ROWS) {
      pack(a, &g->a, batch, row, TILE_ROWS, g->flags);
      for (int64_t column = 0; column < g->d.columns; column += TILE_COLUMNS)
        multiply_tile(g, batch, row, column, a, b + column * depth);
    }
  }
  free(a);
  free(b);
}

static hipError_t check_matrix(const char *name, const struct matrix *m, int batches) {
  if (!m->rows || !m->columns || !batches) return hipSuccess;
  int64_t extent = offset(m, batches - 1, m->rows - 1, m->columns - 1) + 1;
  return check_memory(name, m->data, extent * size_of(m->type));
}

static hipError_t check_gemm(const struct work *work) {
  const struct gemm *g = (const struct gemm *)work;
  TRY(check_matrix("rocBLAS matrix A", &g->a, g->batches));
  TRY(check_matrix("rocBLAS matrix B", &g->b, g->batches));
  if (g->beta) TRY(check_matrix("rocBLAS matrix C", &g->c, g->batches));
  return check_matrix("rocBLAS matrix D", &g->d, g->batches);
}

static struct matrix operand(const void *data, enum type type, int operation, int rows, int columns, int leading,
                             int64_t batch_step) {
  if (operation == NO_TRANSPOSE) return (struct matrix){(void *)data, type, rows, columns, 1, leading, batch_step};
  return (struct matrix){(void *)data, type, rows, columns, leading, 1, batch_step};
}

enum status rocblas_gemm_strided_batched_ex(struct handle *handle, int a_operation, int b_operation, int m, int n,
                                            int k, const void *alpha, const void *a, enum type a_type, int lda,
                                            int64_t a_step, const void *b, enum type b_type, int ldb, int64_t b_step,
                                            const void *beta, const void *c, enum type c_type, int ldc, int64_t c_step,
                                            void *d, enum type d_type, int ldd, int64_t d_step, int batches,
                                            enum type compute_type, int algorithm, int solution, unsigned flags) {
  LOCK_RUNTIME();
  if (m < 0 || n < 0 || k < 0 || batches < 0) return INVALID_SIZE;
  if (!size_of(a_type) || !size_of(b_type) || !size_of(c_type) || !size_of(d_type)) return NOT_IMPLEMENTED;
  require_tensile_files();
  handle->has_run = true;
  struct gemm gemm = {
      .work = {check_gemm, run_gemm, sizeof gemm},
      .a = operand(a, a_type, a_operation, m, k, lda, a_step),
      .b = operand(b, b_type, b_operation, k, n, ldb, b_step),
      .c = operand(c, c_type, NO_TRANSPOSE, m, n, ldc, c_step),
      .d = operand(d, d_type, NO_TRANSPOSE, m, n, ldd, d_step),
      .alpha = load(alpha, compute_type, 0),
      .beta = load(beta, compute_type, 0),
      .batches = batches,
      .flags = flags,
  };
  struct stream *stream;
  if (find_local_stream(handle->stream, &stream) != hipSuccess) return INTERNAL_ERROR;
  hipError_t status = submit_launch(stream, &gemm.work);
  if (status == hipErrorInvalidValue) return INVALID_POINTER;
  return status == hipSuccess ? OK : INTERNAL_ERROR;
}

enum status rocblas_gemm_ex(struct handle *handle, int a_operation, int b_operation, int m, int n, int k,
                            const void *alpha, const void *a, enum type a_type, int lda, const void *b,
                            enum type b_type, int ldb, const void *beta, const void *c, enum type c_type, int ldc,
                            void *d, enum type d_type, int ldd, enum type compute_type, int algorithm, int solution,
                            unsigned flags) {
  return rocblas_gemm_strided_batched_ex(handle, a_operation, b_operation, m, n, k, alpha, a, a_type, lda, 0, b, b_type,
                                         ldb, 0, beta, c, c_type, ldc, 0, d, d_type, ldd, 0, 1, compute_type, algorithm,
                                         solution, flags);
}

enum status rocblas_create_handle(struct handle **handle) {
  *handle = calloc(1, sizeof **handle);
  return OK;
}

// Recent releases free their workspace on the handle's stream, and abort if that fails.
enum status rocblas_destroy_handle(struct handle *handle) {
  LOCK_RUNTIME();
  if (handle->has_run && was_destroyed(handle->stream))
    violation(hipErrorContextIsDestroyed, "a rocBLAS handle outlived its stream %p", handle->stream);
  free(handle);
  return OK;
}

// rocBLAS asks whether the stream that it leaves is capturing. If that was destroyed it goes on, with HIP's error set.
enum status rocblas_set_stream(struct handle *handle, hipStream_t stream) {
  LOCK_RUNTIME();
  if (stream != handle->stream && was_destroyed(handle->stream)) fail(hipErrorContextIsDestroyed);
  handle->stream = stream;
  return OK;
}

enum status rocblas_set_atomics_mode(struct handle *handle, int mode) {
  handle->atomics_mode = mode;
  return OK;
}

enum status rocblas_get_atomics_mode(struct handle *handle, int *mode) {
  *mode = handle->atomics_mode;
  return OK;
}

enum status rocblas_gemm_ex3(void) { return NOT_IMPLEMENTED; }
enum status rocblas_gemm_strided_batched_ex3(void) { return NOT_IMPLEMENTED; }
enum status rocblas_sgemv(void) { return NOT_IMPLEMENTED; }
