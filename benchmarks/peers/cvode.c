/* An ensemble through CVODE: BDF, dense LU, analytic Jacobian, one integrator reinitialised for each member. */
#include <string.h>

#include <cvode/cvode.h>
#include <nvector/nvector_serial.h>
#include <sunlinsol/sunlinsol_dense.h>
#include <sunmatrix/sunmatrix_dense.h>

#include "model.h"

/* Operator splitting cuts the span into this many calls, and the integrator must start each afresh. */
#ifndef CALLS
#define CALLS 1
#endif

static int rhs(double t, N_Vector y, N_Vector slope, void *swept) {
    slopes(NV_DATA_S(y), *(double *)swept, NV_DATA_S(slope));
    return 0;
}

/* CVODE zeroes the matrix first. */
static int rhs_jacobian(double t, N_Vector y, N_Vector slope, SUNMatrix matrix, void *swept, N_Vector work1,
                        N_Vector work2, N_Vector work3) {
    jacobian(NV_DATA_S(y), *(double *)swept, SM_DATA_D(matrix));
    return 0;
}

void solve(long count, const double *swept, const double *start, double end, double rtol, double atol,
           double *ends) {
    double p, reached;
    SUNContext context;
    SUNContext_Create(SUN_COMM_NULL, &context);
    N_Vector y = N_VNew_Serial(STATES, context);
    N_VEnableFusedOps_Serial(y, SUNTRUE);
    memcpy(NV_DATA_S(y), start, sizeof(double[STATES]));
    SUNMatrix matrix = SUNDenseMatrix(STATES, STATES, context);
    SUNLinearSolver linear = SUNLinSol_Dense(y, matrix, context);
    void *integrator = CVodeCreate(CV_BDF, context);
    CVodeInit(integrator, rhs, 0, y);
    CVodeSStolerances(integrator, rtol, atol);
    CVodeSetUserData(integrator, &p);
    CVodeSetLinearSolver(integrator, linear, matrix);
    CVodeSetJacFn(integrator, rhs_jacobian);
    CVodeSetMaxNumSteps(integrator, 100000);
    for (long member = 0; member < count; member++) {
        p = swept[member];
        memcpy(NV_DATA_S(y), start, sizeof(double[STATES]));
        int failed = 0;
        double step = 0;
        for (int n = 0; n < CALLS && !failed; n++) {
            CVodeReInit(integrator, end * n / CALLS, y);
#ifdef CARRIED_SHARE
            CVodeSetInitStep(integrator, CARRIED_SHARE * step);
#endif
            failed = CVode(integrator, end * (n + 1) / CALLS, y, &reached, CV_NORMAL) < 0;
            CVodeGetLastStep(integrator, &step);
        }
        for (int i = 0; i < STATES; i++) ends[member * STATES + i] = failed ? NAN : NV_Ith_S(y, i);
    }
    CVodeFree(&integrator);
    SUNLinSolFree(linear);
    SUNMatDestroy(matrix);
    N_VDestroy(y);
    SUNContext_Free(&context);
}
