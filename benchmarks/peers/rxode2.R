# Arguments: a folder with model.txt, records.csv and parameters.csv, and the count of checked rows.
# Each line of input names a method, a tolerance, a count of subjects, how many go in one call, and 1 if they
# share their records. It gets the processor time of that solve.
suppressMessages(library(rxode2))
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
setRxThreads(1)
data.table::setDTthreads(1)
model <- suppressMessages(rxode2(paste(readLines("model.txt"), collapse = "\n")))
records <- as.data.frame(data.table::fread("records.csv", colClasses = c(TIME = "double", AMT = "double")))
parameters <- read.csv("parameters.csv")
requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  request <- strsplit(line, " ")[[1]]
  tolerance <- as.numeric(request[2])
  count <- as.integer(request[3])
  piece <- function(ids) (ids - 1L) %/% as.integer(request[4])
  chosen <- records[records$ID <= count, ]
  events <- if (request[5] == "1") list(records[records$ID == 1, -1]) else split(chosen, piece(chosen$ID))
  values <- split(parameters[seq_len(count), ], piece(seq_len(count)))
  solve <- function(values, events) {
    rxSolve(model, values, events, method = request[1], rtol = tolerance, atol = tolerance, cores = 1,
            returnType = "data.frame")
  }
  spent <- system.time(frame <- data.table::setDF(data.table::rbindlist(Map(solve, values, events))))
  checked <- head(frame, as.integer(arguments[2]))[, rxState(model)]
  writeBin(as.vector(t(checked)), "found.bin")
  cat("seconds", spent[["user.self"]] + spent[["sys.self"]], "\n")
  flush(stdout())
}
