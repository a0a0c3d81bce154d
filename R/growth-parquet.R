# The Parquet sink: streams a projection to an output directory, and resumes one that was interrupted.

project_to_directory <- function(model, start, settings, path) {
  worker_count <- get_worker_count()
  job <- new_projection_job(model, start, settings)
  # A run that is too large is rejected before anything is written.
  plan <- plan_chunks(start, settings, worker_count)
  manifest <- initialize_output_directory(path, new_manifest(model, start, settings, worker_count))
  if (manifest$workers != worker_count) {
    plan <- plan_chunks(start, settings, manifest$workers)
  }
  path <- normalizePath(path)
  on.exit(unlink(file.path(path, "unfinished"), recursive = TRUE, expand = FALSE))
  write_run_metadata(path, start, settings, plan)
  extract <- function(chunk_index) {
    if (nrow(plan) > max(worker_count, 1)) {
      collect_garbage()
    }
    extract_chunk(plan, chunk_index, start, settings)
  }
  store <- function(chunk_index, files) {
    earlier_parts <- find_earlier_parts(plan, chunk_index, settings$nsim)
    if (length(earlier_parts)) {
      stands <- read_split_plot(path, earlier_parts, files$stands)
      files$extrapolation <- encode_parquet(compute_extrapolation(
        model,
        stands,
        extract(chunk_index)
      ))
    }
    write_files(path, stats::setNames(files, format_chunk_path(names(files), chunk_index)))
  }
  missing_chunks <- find_missing_chunks(path, plan, settings$nsim)
  run_chunks(missing_chunks, extract, encode_chunk, job, store, "Projecting stands", worker_count)
  invisible(path)
}

# What read_run() needs besides the tables.
write_run_metadata <- function(path, start, settings, plan) {
  if (file.exists(file.path(path, "outline.rds"))) {
    return()
  }
  settings$start[c("trees", "plots")] <- list(NULL)
  fields <- c("plot_ids", "species", "record_counts", "kept_steps", "stand_column_count")
  write_files(
    path,
    list(
      outline.rds = serialize(
        c(
          list(
            settings = settings,
            plan = plan,
            extrapolation_by_year = start$environment$extrapolation_by_year
          ),
          start[fields]
        ),
        NULL
      )
    )
  )
}

format_chunk_path <- function(table, chunk_index) {
  file.path(table, sprintf("part-%07d.parquet", chunk_index))
}

find_missing_chunks <- function(path, plan, nsim, chunk_indices = seq_len(nrow(plan))) {
  Filter(
    function(chunk_index) {
      tables <- c(replicate_tables, if (plan$last_replicate[chunk_index] == nsim) plot_tables)
      !all(vapply(
        file.path(path, format_chunk_path(tables, chunk_index)),
        is_complete_parquet,
        TRUE
      ))
    },
    chunk_indices
  )
}

# A power failure or an interrupted copy can truncate a file. Parquet files end with "PAR1".
is_complete_parquet <- function(file) {
  size <- file.size(file)
  if (!isTRUE(size >= 12)) {
    return(FALSE)
  }
  connection <- file(file, "rb")
  on.exit(close(connection))
  seek(connection, size - 4)
  identical(readBin(connection, "raw", 4), charToRaw("PAR1"))
}

# The bytes of a chunk's files. Daemons encode and the caller writes, so they need no shared file system.
# Every file has a column for every species, so that the files of a table share one schema.
encode_chunk <- function(job, chunk, task) {
  tables <- assemble_chunk(job, chunk, task)
  for (name in intersect(c("stands", "observed"), names(tables))) {
    tables[[name]] <- set_species_columns(tables[[name]], format_species_columns(job$species))
  }
  if (!is.null(tables$observed)) {
    tables$start_plots <- Filter(is_parquet_type, chunk$inv$plots)
    tables$start_trees <- Filter(is_parquet_type, chunk$inv$trees)
  }
  lapply(tables, encode_parquet)
}

is_parquet_type <- function(column) {
  inherits(column, c("logical", "integer", "numeric", "character", "factor", "Date", "POSIXct"))
}

# With its default row groups, nanoparquet fails on a table with no rows. Dictionaries of doubles would take half the
# time and save 1% of the size.
encode_parquet <- function(table) {
  double_names <- names(Filter(is.double, table))
  encoding <- stats::setNames(rep("PLAIN", length(double_names)), double_names)
  nanoparquet::write_parquet(table, ":raw:", encoding = encoding, row_groups = 1L)
}

read_parquet_table <- function(file, columns = NULL) {
  tryCatch(list2DF(as.list(nanoparquet::read_parquet(file, columns))), error = function(cause) {
    abort(
      "The file ",
      format_values(file),
      " is corrupt. Delete it and repeat the call of `simulate()`. ",
      conditionMessage(cause)
    )
  })
}

# The stands of a plot whose replicates span chunks: those of `earlier_parts` on disk, then those in `read_last_bytes`.
read_split_plot <- function(path, earlier_parts, read_last_bytes) {
  last_file <- write_bytes(read_last_bytes, create_temporary_path(path))
  on.exit(unlink(last_file, expand = FALSE))
  files <- c(file.path(path, format_chunk_path("stands", earlier_parts)), last_file)
  stack_rows(lapply(files, read_parquet_table, c("step", support_variables)))
}

create_temporary_path <- function(path) {
  dir.create(file.path(path, "unfinished"), showWarnings = FALSE)
  tempfile("part-", file.path(path, "unfinished"))
}

# `files` are raw vectors, named by their paths relative to `path`. None appears until all are written.
write_files <- function(path, files) {
  temporary_files <- vapply(
    files,
    function(bytes) write_bytes(bytes, create_temporary_path(path)),
    ""
  )
  targets <- file.path(path, names(files))
  for (directory in dirname(targets)) {
    dir.create(directory, showWarnings = FALSE)
  }
  Map(move_file, temporary_files, targets)
}

write_bytes <- function(bytes, file) {
  suppressWarnings(try(writeBin(bytes, file), silent = TRUE))
  if (!isTRUE(file.size(file) == length(bytes))) {
    abort(
      "Cannot write to ",
      format_values(dirname(file)),
      ". Check its permissions and free space, and repeat the call."
    )
  }
  file
}

move_file <- function(from, to) {
  if (!suppressWarnings(file.rename(from, to))) {
    abort("Cannot write the file ", format_values(to), ".")
  }
}
