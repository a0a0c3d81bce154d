# Turns a column of a sheet into numbers, years, ids or statuses. Each distinct value is read once.

missing_value_pattern <- "^(n/?a|n[.]a[.]|nan|null|none|nd|[-.?\u2013\u2014]+|#[a-z/0]+[!?]?)$"

# The numbers in `text` if `mark` is the decimal mark, and NA for text that is then no number.
parse_with_decimal_mark <- function(text, mark) {
  grouping <- if (mark == ".") "[, ']" else "[. ']"
  pattern <- paste0(
    "^[-+]?([0-9]*|[1-9][0-9]{0,2}(",
    grouping,
    "[0-9]{3})+)([",
    mark,
    "][0-9]*)?([eE][-+]?[0-9]+)?$"
  )
  valid <- which(grepl(pattern, text, perl = TRUE))
  numbers <- rep(NA_real_, length(text))
  numbers[valid] <- suppressWarnings(as.double(chartr(
    ",",
    ".",
    gsub(grouping, "", text[valid], perl = TRUE)
  )))
  numbers
}

# The decimal marks that `text` proves: 12,5 proves the comma, and 1,250 nothing.
infer_decimal_marks <- function(
  text,
  point = parse_with_decimal_mark(text, "."),
  comma = parse_with_decimal_mark(text, ",")
) {
  c(".", ",")[c(any(!is.na(point) & is.na(comma)), any(is.na(point) & !is.na(comma)))]
}

# The first `unit` that is typed after a number, and the `text` without it.
split_typed_unit <- function(text) {
  suffix <- sub("^[-+0-9., ]*[0-9] ?", "", text, perl = TRUE)
  typed <- which(suffix != text & nzchar(suffix))
  units <- unique(suffix[typed])
  unit <- utils::head(
    units[units %in% c("%", "\u00b0") | grepl(build_unit_cell_pattern(), normalize_name(units))],
    1
  )
  typed <- typed[suffix[typed] %in% unit]
  text[typed] <- trimws(substr(text[typed], 1, nchar(text[typed]) - nchar(unit)))
  list(text = text, unit = unit)
}

# `numbers`, their `unit`, and which elements are `is_invalid` or `ambiguous`. A column's own decimal mark
# overrides its file's.
parse_numbers <- function(text, file_marks) {
  typed <- split_typed_unit(chartr("\u2212", "-", fold_text(text)))
  text <- typed$text
  point <- parse_with_decimal_mark(text, ".")
  comma <- parse_with_decimal_mark(text, ",")
  marks <- infer_decimal_marks(text, point, comma)
  either <- !is.na(point + comma) & point != comma
  has_comma <- grepl(",", text, fixed = TRUE)
  is_undetermined <- length(marks) == 2
  if (length(marks) == 0) {
    marks <- file_marks
    is_undetermined <- ifelse(has_comma, length(marks) != 1, "," %in% marks)
  }
  numbers <- ifelse(is.na(point) | (either & identical(marks, ",")), comma, point)
  list(
    numbers = as.double(numbers),
    unit = typed$unit,
    ambiguous = either & is_undetermined,
    is_invalid = is.na(numbers) & !is.na(text) & !grepl(missing_value_pattern, text, perl = TRUE)
  )
}

abort_if_ambiguous_numbers <- function(sheet, column, values) {
  abort_if_invalid_cells(
    sheet,
    column,
    values,
    "The mark could separate decimals or thousands. Save the file without thousands separators."
  )
}

# A column of measurements: its `values`, and the `unit` typed beside them, if any. `words` count as missing.
read_measurement_column <- function(sheet, column, words = character()) {
  cells <- sheet$cells[[column]]
  if (is.numeric(cells) && !is.object(cells)) {
    cells <- as.double(cells)
    extremes <- compute_range(cells)
    abort_if_invalid_cells(
      sheet,
      column,
      c(-Inf, Inf)[extremes == c(-Inf, Inf)],
      "Leave a value that was not measured empty."
    )
    return(list(
      values = if (rs_has_nan(cells)) replace(cells, is.nan(cells), NA) else cells
    ))
  }
  encoded <- encode_values(cells)
  distinct <- encoded$distinct
  parsed <- parse_numbers(as.character(replace(distinct, distinct %in% words, NA)), sheet$marks)
  abort_if_invalid_cells(
    sheet,
    column,
    distinct[parsed$is_invalid],
    paste0(
      "That is not a number",
      if (length(parsed$unit)) paste(" in", parsed$unit),
      ". Correct it, or leave the cell empty."
    )
  )
  abort_if_ambiguous_numbers(sheet, column, distinct[parsed$ambiguous])
  list(values = parsed$numbers[encoded$code], unit = parsed$unit)
}

read_number_column <- function(sheet, column) {
  read_measurement_column(sheet, column)$values
}

# A column of unknown meaning is numbers if all of it is, unless it has the leading zeros or the length of a code.
read_untyped_column <- function(sheet, column) {
  cells <- sheet$cells[[column]]
  if (!is.character(cells)) {
    return(cells)
  }
  distinct <- get_distinct_cells(sheet, column)
  if (all(distinct %in% c("TRUE", "FALSE", NA))) {
    return(as.logical(cells))
  }
  if (any(grepl("^0[0-9]|^[0-9]{12,}$", distinct, perl = TRUE))) {
    return(cells)
  }
  parsed <- parse_numbers(distinct, sheet$marks)
  if (any(parsed$is_invalid)) {
    return(cells)
  }
  abort_if_ambiguous_numbers(sheet, column, distinct[parsed$ambiguous])
  parsed$numbers[data.table::chmatch(cells, distinct)]
}

read_id_column <- function(sheet, column) {
  cells <- sheet$cells[[column]]
  distinct <- get_distinct_cells(sheet, column)
  ids <- format_ids(check_labels(distinct, names(sheet$cells)[column], sheet$name))
  # Only ids with punctuation can have been formatted as numbers.
  indices <- grep("[.,+ ]", ids, perl = TRUE, useBytes = TRUE)
  formatted <- ids[indices]
  is_round <- is_round_id(formatted)
  is_scientific <- grepl("^[0-9]([.,][0-9]+)?[eE][+][0-9]{2}$", formatted, perl = TRUE)
  abort_if_invalid_cells(
    sheet,
    column,
    distinct[indices[is_scientific & !is_round]],
    "A spreadsheet has rounded these ids. Go back to the original file, and import the column as text."
  )
  ids[indices[is_round]] <- sprintf("%.0f", as.double(formatted[is_round]))
  # A spreadsheet's number format may have grouped the digits of a long id.
  is_grouped <- grepl("^[1-9][0-9]{0,2}([,. ][0-9]{3}){4,}$", formatted, perl = TRUE)
  ids[indices[is_grouped]] <- gsub("[,. ]", "", formatted[is_grouped])
  # Programs that hold whole numbers as decimals write 12 as 12.0.
  if (sum(grepl("^[0-9]+[.,]0$", formatted, perl = TRUE)) == sum(!is.na(ids))) {
    ids <- sub("[.,]0$", "", ids)
  }
  if (identical(ids, distinct)) cells else ids[encode_values(cells)$code]
}

# R itself writes 100000 as 1e+05.
is_round_id <- function(ids) {
  grepl("^[1-9]([.][0-9]+)?e[+]0[5-9]$", ids, perl = TRUE)
}

# "missing" is a tree that was not found or left the sample.
status_words <- list(
  live = c(
    "live",
    "alive",
    "living",
    "l",
    "a",
    "li",
    "healthy",
    "survivor",
    "ingrowth",
    "recruit",
    "new",
    "vivant",
    "vivo",
    "lebend"
  ),
  dead = c(
    "dead",
    "d",
    "died",
    "mortality",
    "snag",
    "standing_dead",
    "dead_standing",
    "down_dead",
    "dead_down",
    "dead_fallen",
    "mort",
    "muerto",
    "morto",
    "tot"
  ),
  cut = c(
    "cut",
    "c",
    "harvested",
    "harvest",
    "removed",
    "felled",
    "thinned",
    "logged",
    "stump",
    "coupe",
    "coup"
  ),
  missing = c("missing", "lost", "not_found")
)

check_statuses <- function(statuses) {
  if (is.null(statuses)) {
    return(list())
  }
  if (
    !is.vector(statuses) ||
      is.null(names(statuses)) ||
      !all(names(statuses) %in% names(status_words))
  ) {
    abort(
      "`statuses` must be a list with names among ",
      format_column_names(names(status_words)),
      ", such as list(live = 1, dead = c(2, 4))."
    )
  }
  lapply(as.list(statuses), format_ids)
}

# The status that each of `text` stands for, or NA. The user's codes come first.
match_statuses <- function(text, statuses) {
  match_words <- function(keys, words) {
    rep(names(words), lengths(words))[match(keys, unlist(words), incomparables = NA)]
  }
  found <- match_words(normalize_name(text), status_words)
  if (length(statuses) == 0) {
    return(found)
  }
  own <- match_words(sub("[.]0$", "", fold_text(text)), lapply(statuses, fold_text))
  ifelse(is.na(own), found, own)
}

# Numbers have no usual meaning, unless the column's name gives them one.
get_implied_statuses <- function(name) {
  yes <- c("1", "true", "t", "yes", "y")
  no <- c("0", "false", "f", "no", "n")
  switch(
    parse_column_names(name)$stem,
    statuscd = list(missing = "0", live = "1", dead = "2", cut = "3"),
    alive = list(live = yes, dead = no),
    live = list(live = yes, dead = no),
    dead = list(dead = yes, live = no)
  )
}

read_status_column <- function(sheet, column, statuses) {
  cells <- sheet$cells[[column]]
  distinct <- get_distinct_cells(sheet, column)
  found <- match_statuses(
    format_ids(distinct),
    c(statuses, get_implied_statuses(names(sheet$cells)[column]))
  )
  abort_if_invalid_cells(
    sheet,
    column,
    distinct[is.na(found) & !is.na(distinct) & !grepl("^-+$", distinct)],
    "Define the codes, as in `statuses = list(live = 1, dead = c(2, 4), cut = \"H\")`."
  )
  read <- !is.na(found)
  list(
    values = if (identical(found, distinct)) cells else found[encode_values(cells)$code],
    codes = stats::setNames(format_ids(distinct)[read], found[read])
  )
}
