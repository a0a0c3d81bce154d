#' Relationship matrices and breeding values from a pedigree or phylogeny
#'
#' `inverseA()` computes the sparse inverse of the matrix `A` to which the covariance of additive genetic or
#' phylogenetic effects is proportional, for the `ginverse` argument of [MCMCglmm()]. `rbv()` draws such effects.
#'
#' A pedigree gives `a = (a_dam + a_sire) / 2 + m`, with inbreeding coefficients by the method of Meuwissen and Luo
#' (1992). A phylogeny gives `a = a_ancestor + m`, where the variance of `m` is the branch length (Hadfield and
#' Nakagawa 2010).
#'
#' @param pedigree A data frame or matrix with three columns: individual, dam and sire. An unknown parent is `NA`, every
#'   known parent has a row, and the rows may be in any order. Or a `phylo` object of the ape package.
#' @param nodes `"ALL"` for every individual, or for the tips and all ancestors but the root. `"TIPS"` for the tips of a
#'   phylogeny. Or a vector of ids.
#' @param scale Whether to scale a phylogeny, which must then be ultrametric, to a depth of 1.
#' @param reduced Must be `FALSE`.
#' @param tol The largest relative difference between the depths of tips in an ultrametric phylogeny.
#' @param G The covariance matrix of the traits.
#' @param ggroups,gmeans The genetic group of each row of a pedigree, and a matrix of means with a row for each group
#'   and a column for each trait. An unknown parent contributes half the mean of the individual's group.
#' @return `inverseA()` returns a list:
#' * `Ainv`: a sparse matrix of the Matrix package, with the ids as row names, which `node.names` repeats.
#' * `inbreeding`, `dii`: each individual's inbreeding coefficient and the variance of its `m`. For a phylogeny both are
#'   the branch lengths.
#' * `pedigree`, `phylogeny`: the table of ids and parents, and whether it came from a phylogeny.
#'
#' `rbv()` returns a matrix with a row for each of `nodes` and a column for each trait.
#' @examplesIf requireNamespace("Matrix", quietly = TRUE)
#' orchard <- data.frame(
#'   tree = LETTERS[1:5], dam = c(NA, NA, "A", "A", "C"), sire = c(NA, NA, "B", "B", "D")
#' )
#' inverseA(orchard)[c("Ainv", "inbreeding")]
#' rbv(orchard, G = diag(2))
#' @export
# nolint start: object_name_linter.
inverseA <- function(
  pedigree = NULL,
  nodes = "ALL",
  scale = TRUE,
  reduced = FALSE,
  tol = .Machine$double.eps^0.5
) {
  # nolint end
  if (check_flag(reduced)) {
    abort("`reduced = TRUE` is not supported. The full matrix gives the same model.")
  }
  ancestry <- build_ancestry(pedigree, scale, check_number(tol, min = 0))
  kept <- select_nodes(ancestry, nodes)
  inverse <- to_sparse_matrix(list_inverse_entries(ancestry), length(ancestry$ids))
  inverse <- marginalize_precision(inverse, kept)
  dimnames(inverse) <- list(ancestry$ids[kept], NULL)
  list(
    Ainv = inverse,
    inbreeding = ancestry$inbreeding,
    dii = ancestry$variances,
    node.names = ancestry$ids[kept],
    pedigree = ancestry$table,
    phylogeny = inherits(pedigree, "phylo")
  )
}

#' @rdname inverseA
#' @export
# nolint start: object_name_linter.
rbv <- function(pedigree, G, nodes = "ALL", scale = TRUE, ggroups = NULL, gmeans = NULL) {
  # nolint end
  ancestry <- build_ancestry(pedigree, scale)
  kept <- select_nodes(ancestry, nodes)
  covariance <- check_square_covariance(G, "G")
  # This order and this root of `G` reproduce MCMCglmm's values for a seed.
  normals <- matrix(stats::rnorm(length(ancestry$ids) * nrow(covariance)), nrow(covariance))
  innovations <- sqrt(ancestry$variances) * t(backsolve(chol(chol2inv(chol(covariance))), normals))
  if (!is.null(ggroups) || !is.null(gmeans)) {
    innovations <- innovations +
      compute_group_contributions(ancestry, ggroups, gmeans, nrow(covariance))
  }
  values <- propagate_values(ancestry, innovations)[kept, , drop = FALSE]
  rownames(values) <- ancestry$ids[kept]
  values
}

compute_group_contributions <- function(ancestry, ggroups, gmeans, trait_count) {
  if (!is.null(ancestry$tips)) {
    abort("`ggroups` and `gmeans` are not supported for a phylogeny.")
  }
  if (length(ggroups) != length(ancestry$ids) || anyNA(ggroups)) {
    abort(
      "`ggroups` must give a group for each of the ",
      length(ancestry$ids),
      " rows of `pedigree`."
    )
  }
  groups <- as.factor(ggroups)
  gmeans <- if (!is.null(gmeans)) as.matrix(gmeans)
  if (
    !is.numeric(gmeans) ||
      !all(is.finite(gmeans)) ||
      any(dim(gmeans) != c(nlevels(groups), trait_count))
  ) {
    abort(
      "`gmeans` must be a ",
      nlevels(groups),
      " by ",
      trait_count,
      " matrix of numbers: groups by traits."
    )
  }
  group_rows <- match_prior_names(rownames(gmeans), levels(groups), "gmeans")
  (is.na(ancestry$dam) + is.na(ancestry$sire)) /
    2 *
    unname(gmeans)[group_rows[groups], , drop = FALSE]
}

# Ids as text. factor() writes 100000 as "1e+05", so such labels are expanded too.
normalize_node_ids <- function(ids) {
  labels <- map_distinct(ids, format_ids)
  is_scientific <- grepl("^[0-9][.]?[0-9]*e[+][0-9]+$", labels)
  replace(labels, is_scientific, format_ids(as.double(labels[is_scientific])))
}

check_node_ids <- function(ids, name) {
  ids <- normalize_node_ids(ids)
  if (anyNA(ids)) {
    abort(name, " has no id in rows ", format_values(which(is.na(ids)), quote = ""), ".")
  }
  if (anyDuplicated(ids)) {
    abort(name, " repeats the ids ", format_values(ids[duplicated(ids)]), ".")
  }
  ids
}

# The model `a = parent_weight * sum(a_parents) + m`: `ids`, the indices `dam` and `sire`, an `order` with parents
# first, the `variances` of `m`, `inbreeding`, the `table` of ids and, for a phylogeny, the indices of its `tips`.
build_ancestry <- function(pedigree, scale, tolerance = .Machine$double.eps^0.5) {
  scale <- check_flag(scale)
  if (inherits(pedigree, "phylo")) {
    parse_phylogeny(pedigree, scale, tolerance)
  } else {
    parse_pedigree(pedigree)
  }
}

parse_pedigree <- function(pedigree) {
  if (
    !(is.data.frame(pedigree) || is.matrix(pedigree)) || ncol(pedigree) != 3 || nrow(pedigree) == 0
  ) {
    abort(
      "`pedigree` must be a `phylo` object, or a table with three columns: individual, dam and sire."
    )
  }
  table <- as.data.frame(pedigree)
  ids <- check_node_ids(table[[1]], "`pedigree`")
  parents <- lapply(table[2:3], normalize_node_ids)
  unlisted <- setdiff(unlist(parents, use.names = FALSE), c(ids, NA))
  if (length(unlisted)) {
    abort(
      "`pedigree` has no row for the parents ",
      format_values(unlisted),
      ". Add a row for each, and write an unknown parent as NA."
    )
  }
  ancestry <- sort_ancestry(list(
    ids = ids,
    dam = match(parents[[1]], ids),
    sire = match(parents[[2]], ids),
    parent_weight = 0.5,
    table = pedigree
  ))
  task <- new_engine_task("Computing inbreeding")
  results <- stop_on_error(rs_pedigree_inbreeding(get_sorted_parents(ancestry), task))
  if (any(results$variances <= 0)) {
    abort(
      "`pedigree` has individuals whose parents are completely inbred, so its relationship matrix is singular."
    )
  }
  c(ancestry, lapply(results, `[`, order(ancestry$order)))
}

# The root is left out. The order is MCMCglmm's: ancestors and then tips, each by number but with the root's children
# first.
parse_phylogeny <- function(tree, scale, tolerance) {
  lengths <- tree[["edge.length"]]
  if (length(lengths) != NROW(tree$edge) || !isTRUE(all(lengths > 0 & lengths < Inf))) {
    abort(
      "The phylogeny in `pedigree` needs a positive length for every branch. ",
      "See ape::di2multi() and ape::compute.brlen()."
    )
  }
  tip_count <- length(tree$tip.label)
  labels <- c(
    tree$tip.label,
    if (is.null(tree$node.label)) character(tree$Nnode) else tree$node.label
  )
  # Labels of ancestors are often blank, or are repeated support values.
  is_unnamed <- seq_along(labels) > tip_count &
    (labels %in% c("", NA) | labels %in% labels[duplicated(labels)])
  labels[is_unnamed] <- paste0("Node", which(is_unnamed) - tip_count)
  children <- tree$edge[, 2]
  is_basal <- !tree$edge[, 1] %in% children
  edges <- order(children <= tip_count, ifelse(is_basal, 0, children))
  ids <- check_node_ids(labels[children[edges]], "The phylogeny in `pedigree`")
  dam <- match(tree$edge[edges, 1], children[edges])
  ancestry <- sort_ancestry(list(
    ids = ids,
    dam = dam,
    sire = rep(NA_integer_, length(ids)),
    parent_weight = 1,
    table = cbind(node.names = ids, ids[dam], NA),
    tips = length(ids) - tip_count + seq_len(tip_count)
  ))
  lengths <- as.double(lengths[edges])
  if (scale) {
    depths <- propagate_values(ancestry, matrix(lengths))[ancestry$tips]
    if (diff(range(depths)) > tolerance * max(depths)) {
      abort(
        "The phylogeny in `pedigree` is not ultrametric: the depths of its tips range from ",
        format(min(depths), digits = 10),
        " to ",
        format(max(depths), digits = 10),
        ". Set `scale = FALSE`."
      )
    }
    lengths <- lengths / depths[1]
  }
  c(ancestry, list(inbreeding = lengths, variances = lengths))
}

sort_ancestry <- function(ancestry) {
  ancestry$order <- stop_on_error(rs_pedigree_order(ancestry))
  if (length(ancestry$order) < length(ancestry$ids)) {
    abort(
      "`pedigree` has a loop: one of ",
      format_values(setdiff(ancestry$ids, ancestry$ids[ancestry$order])),
      " is its own ancestor."
    )
  }
  ancestry
}

get_sorted_parents <- function(ancestry) {
  parents <- lapply(ancestry[c("dam", "sire")], function(parent) {
    match(parent[ancestry$order], ancestry$order)
  })
  c(parents, ancestry["parent_weight"])
}

propagate_values <- function(ancestry, innovations) {
  sorted <- innovations[ancestry$order, , drop = FALSE]
  stop_on_error(rs_pedigree_propagate(get_sorted_parents(ancestry), sorted))[
    order(ancestry$order),
    ,
    drop = FALSE
  ]
}

select_nodes <- function(ancestry, nodes) {
  if (identical(nodes, "ALL")) {
    return(seq_along(ancestry$ids))
  }
  if (identical(nodes, "TIPS") && !is.null(ancestry$tips)) {
    return(ancestry$tips)
  }
  indices <- if (is.atomic(nodes) && length(nodes)) {
    match(check_node_ids(nodes, "`nodes`"), ancestry$ids)
  } else {
    NA
  }
  if (anyNA(indices)) {
    abort(
      "`nodes` must be \"ALL\", \"TIPS\" for a phylogeny, or ids from `pedigree`, not ",
      format_values(nodes[is.na(indices)]),
      "."
    )
  }
  indices
}

# The upper triangle of `inverse(A)`. Each node adds `t t' / var(m)`, where `t' a = m` (Henderson 1976).
list_inverse_entries <- function(ancestry) {
  size <- length(ancestry$ids)
  members <- cbind(seq_len(size), ancestry$dam, ancestry$sire)
  coefficients <- c(1, -ancestry$parent_weight, -ancestry$parent_weight)
  rows <- members[, rep(1:3, 3)]
  columns <- members[, rep(1:3, each = 3)]
  values <- outer(1 / ancestry$variances, c(outer(coefficients, coefficients)))
  upper <- which(rows <= columns)
  cells <- encode_pairs(rows[upper], columns[upper])
  first <- upper[!duplicated(cells)]
  list(
    row = rows[first],
    column = columns[first],
    value = c(rowsum(values[upper], cells, reorder = FALSE))
  )
}

# The general sparse matrix with this upper triangle.
to_sparse_matrix <- function(entries, size) {
  check_installed("Matrix", "for relationship matrices")
  mirrored <- entries$row != entries$column
  Matrix::sparseMatrix(
    c(entries$row, entries$column[mirrored]),
    c(entries$column, entries$row[mirrored]),
    x = c(entries$value, entries$value[mirrored]),
    dims = c(size, size)
  )
}

# The precision of the variables `kept`: the Schur complement `Q_kk - Q_kd inverse(Q_dd) Q_dk`.
marginalize_precision <- function(precision, kept) {
  if (length(kept) == nrow(precision)) {
    return(precision[kept, kept, drop = FALSE])
  }
  check_memory(
    40 * length(kept) * as.double(nrow(precision)),
    paste("The inverse for", format_count_with_noun(length(kept), "node")),
    "Use `nodes = \"ALL\"`, whose inverse is sparse."
  )
  whitened <- whiten_columns(
    precision[-kept, -kept, drop = FALSE],
    precision[-kept, kept, drop = FALSE]
  )
  precision[kept, kept, drop = FALSE] - Matrix::t(whitened) %*% whitened
}

# `inverse(L) P columns`, where `P precision P' = L L'`.
whiten_columns <- function(precision, columns) {
  factors <- Matrix::expand(Matrix::Cholesky(
    Matrix::forceSymmetric(precision),
    LDL = FALSE,
    super = FALSE
  ))
  Matrix::solve(factors$L, factors$P %*% columns)
}

# `A[i, i]` for each of the `indices`.
compute_self_relationships <- function(entries, size, indices) {
  precision <- to_sparse_matrix(entries, size)
  distinct <- unique(indices)
  indicators <- Matrix::sparseMatrix(
    distinct,
    seq_along(distinct),
    x = 1,
    dims = c(size, length(distinct))
  )
  Matrix::colSums(whiten_columns(precision, indicators)^2)[match(indices, distinct)]
}

# The `ids` of a matrix in `ginverse`, and the `entries` of its upper triangle.
check_inverse_matrix <- function(inverse, name) {
  label <- paste0("`ginverse$", name, "`")
  check_installed("Matrix", "for `ginverse`")
  is_matrix <- inherits(inverse, "Matrix") || (is.matrix(inverse) && is.numeric(inverse))
  if (!is_matrix || nrow(inverse) != ncol(inverse) || is.null(rownames(inverse))) {
    abort(
      label,
      " must be a square matrix with the levels of `",
      name,
      "` as row names, such as `inverseA(pedigree)$Ainv`."
    )
  }
  ids <- check_node_ids(rownames(inverse), label)
  if (setequal(colnames(inverse), rownames(inverse))) {
    inverse <- inverse[, rownames(inverse), drop = FALSE]
  }
  inverse <- Matrix::drop0(inverse)
  diagonal <- as.double(Matrix::diag(inverse))
  if (!isTRUE(max(abs(inverse - Matrix::t(inverse))) <= 1e-6 * max(abs(diagonal)))) {
    abort(label, " must be symmetric, and hold finite numbers.")
  }
  upper <- Matrix::mat2triplet(Matrix::triu(inverse, min(1, length(ids) - 1)))
  is_upper <- upper$i < upper$j
  entries <- list(
    row = c(seq_along(ids), upper$i[is_upper]),
    column = c(seq_along(ids), upper$j[is_upper]),
    value = c(diagonal, upper$x[is_upper])
  )
  list(ids = ids, entries = entries)
}

# The `ids` and `entries` of each inverse relationship matrix of a model, named by its grouping column.
collect_relationships <- function(ginverse, pedigree, nodes, scale) {
  if (!is.null(ginverse) && (!is.list(ginverse) || !is_fully_named(ginverse))) {
    abort(
      "`ginverse` must be a list of matrices named by columns of `data`, such as `list(animal = Ainv)`."
    )
  }
  relationships <- Map(check_inverse_matrix, ginverse, names(ginverse))
  if (is.null(pedigree)) {
    return(relationships)
  }
  if ("animal" %in% names(ginverse)) {
    abort("Give the relationships of `animal` in `pedigree` or in `ginverse`, not in both.")
  }
  if (identical(nodes, "ALL")) {
    ancestry <- build_ancestry(pedigree, scale)
    relationships$animal <- list(ids = ancestry$ids, entries = list_inverse_entries(ancestry))
  } else {
    relationships$animal <- check_inverse_matrix(inverseA(pedigree, nodes, scale)$Ainv, "animal")
  }
  relationships
}
